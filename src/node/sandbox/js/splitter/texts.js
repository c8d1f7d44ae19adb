// The methods of text that plans have. Any other makes a key of its text, and runs on each level.

/** One of the choices of a pattern, if it is only letters to find, perhaps at either end. */
const PLAIN_CHOICE = /^(\^?)((?:[\w ,:;'"<>=%&@#!~-]|\\[.()[\]+*?/-])+)(\$?)$/;
/** What `toLowerCase` turns into these letters, and a pattern does not take for them. */
const LOOK_ALIKES = { i: '\u0130', k: '\u212a' };

/** The handler for a method of text that plans have. `make` gives null for other arguments. */
function onText(make) {
  return (values, self, callee) => {
    const text = looseAsText(settled(self));
    const made = text instanceof Term && isText(text) ? make(text, ...values) : null;
    return made ?? callBuiltIn(values, self, callee);
  };
}

function textTest(name) {
  return onText((text, part, from) => (typeof part === 'string' && from === undefined ?
    passes(new Term('boolean', { Text: { [name]: part } }, [text])) : null));
}

function isPlace(value) {
  return Number.isInteger(value) && Math.abs(value) < 1e9;
}

function splitDate(text, separator, limit) {
  if (text.type !== 'date' || limit !== undefined) return null;
  const more = new Unknown('it splits a time. Take the part that is wanted with slice');
  if (separator === '-') return born([slice(text, 0, 4), slice(text, 5, 7), more]);
  return separator === 'T' ? born([slice(text, 0, 10), more]) : null;
}

/** `/this|that/i.test(text)`, which needs no list of the texts. */
function testPattern(values, pattern, callee) {
  const text = looseAsText(settled(values[0]));
  const isPlain = text instanceof Term && isText(text) && ['', 'i'].includes(pattern.flags);
  const choices = isPlain ? pattern.source.split('|').map(it => PLAIN_CHOICE.exec(it)) : [null];
  if (choices.includes(null) || (pattern.ignoreCase && hasLookAlikes(text, pattern.source))) {
    return callBuiltIn(values, pattern, callee);
  }
  const subject = pattern.ignoreCase ? new Term('text', { Text: 'Lower' }, [text]) : asText(text);
  return passes(joined('Or', choices.map(([, start, escaped, end]) => {
    const part = (pattern.ignoreCase ? escaped.toLowerCase() : escaped).replaceAll('\\', '');
    if (start && end) return new Term('boolean', { Compare: 'Equal' }, [subject, part]);
    const name = (start && 'StartsWith') || (end && 'EndsWith') || 'Includes';
    return new Term('boolean', { Text: { [name]: part } }, [subject]);
  })));
}

function hasLookAlikes(text, source) {
  return Object.entries(LOOK_ALIKES).some(([letter, other]) => {
    const filters = [new Term('boolean', { Text: { Includes: other } }, [text])];
    return source.toLowerCase().includes(letter) && !isSurelyEmpty({ ...WHOLE_TABLE, filters });
  });
}

/** Between the two rows of a comparator it gives an order that no plan follows. */
function localeCompare(values, self, callee) {
  const isOfOtherRow = it => it instanceof Term && it.id.includes(OTHER_PLACE);
  return [self, values[0]].some(isOfOtherRow) ? new Unknown(SORT_BY_ONE) :
    callBuiltIn(values, self, callee);
}

const ON_TEXT = [
  [String.prototype.toLowerCase, onText(text => new Term('text', { Text: 'Lower' }, [text]))],
  [String.prototype.toUpperCase, onText(text => new Term('text', { Text: 'Upper' }, [text]))],
  [String.prototype.trim, onText(text => new Term('text', { Text: 'Trim' }, [text]))],
  [String.prototype.startsWith, textTest('StartsWith')],
  [String.prototype.endsWith, textTest('EndsWith')],
  [String.prototype.includes, textTest('Includes')],
  [String.prototype.split, onText(splitDate)],
  [String.prototype.slice, onText((text, start = 0, end = 1e9 - 1) =>
    (isPlace(start) && isPlace(end) ? slice(text, start, end) : null))],
  [String.prototype.substring, onText((text, start = 0, end = 1e9 - 1) =>
    ([start, end].every(isPlace) && 0 <= start && start <= end ? slice(text, start, end) : null))],
  [String.prototype.charAt, onText((text, at = 0) =>
    (isPlace(at) && at >= 0 ? slice(text, at, at + 1) : null))],
  [String.prototype.localeCompare, localeCompare],
  [RegExp.prototype.test, testPattern],
];
