// Statements and expressions. Each node is `[kind, line, ..parts]`. Its parts are taken by number,
// since an array pattern would run an iterator.

/** A `let` or a `const` before its declaration. */
const UNSET = Symbol('unset');
/** What an optional chain gives once it has met a null. */
const CUT_SHORT = Symbol('cut short');
/** The global object has no name in the jail. */
const GLOBALS = {
  __proto__: null, undefined, NaN, Infinity, Object, Array, String, Number, Boolean, Math, JSON,
  RegExp, Map, Set, Error, TypeError, RangeError, parseInt, parseFloat, isNaN, isFinite, console,
};

class Scope {
  constructor(parent) {
    this.parent = parent;
    this.slots = new Map();
  }

  declare(name, value, isConstant = false) {
    const slot = new Slot(null, name, value);
    slot.isConstant = isConstant;
    this.slots.set(name, slot);
  }

  find(name) {
    for (let scope = this; scope !== null; scope = scope.parent) {
      const slot = scope.slots.get(name);
      if (slot !== undefined) return slot;
    }
    return undefined;
  }

  /** Closures that were made in one turn of a loop keep that turn's variables. */
  copy() {
    const next = new Scope(this.parent);
    for (const [name, slot] of this.slots) next.declare(name, slot.value, slot.isConstant);
    return next;
  }
}

function namesIn(target) {
  if (target === null) return [];
  if (target[0] === 'name') return [target[2]];
  return [...target[2].flatMap(element => namesIn(element[0])), ...namesIn(target[3])];
}

/** A scope with what `statements` declare. */
function scopeFor(statements, parent) {
  statements.declared ??= statements.filter(node =>
    node[0] === 'hoisted' || (node[0] === 'declare' && node[2] !== 'var'));
  if (statements.declared.length === 0) return parent;
  const scope = new Scope(parent);
  for (const node of statements.declared) {
    if (node[0] === 'hoisted') {
      scope.declare(node[2], evaluate(node[3], scope));
      continue;
    }
    node.names ??= node[3].flatMap(([target]) => namesIn(target));
    for (const name of node.names) scope.declare(name, UNSET, node[2] === 'const');
  }
  return scope;
}

function evaluate(node, scope) {
  if (node[1] !== 0) line = node[1];
  return EXPRESSIONS[node[0]](node, scope);
}

function optional(node, scope) {
  return node === null ? undefined : evaluate(node, scope);
}

/** Gives a `Jump`, unless the statement runs to its end. */
function execute(node, scope) {
  if (pass === null) return STATEMENTS[node[0]](node, scope);
  return resolve(branch(() => STATEMENTS[node[0]](node, scope)));
}

function executeAll(statements, scope) {
  for (let at = 0; at < statements.length; at++) {
    const jump = execute(statements[at], scope);
    if (jump !== undefined) return jump;
  }
  return undefined;
}

/** Gives `target` a value. With `declares`, it may be a constant's first. */
function bind(target, value, scope, declares) {
  const { 0: kind, 2: parts, 3: rest } = target;
  if (kind === 'name') {
    const slot = scope.find(parts);
    if (slot === undefined || (!declares && (slot.isConstant || slot.value === UNSET))) {
      throw new TypeError('it cannot be assigned');
    }
    write(slot, value);
  } else if (kind === 'member') {
    setMember(evaluate(parts, scope), evaluate(rest, scope), value);
  } else if (kind === 'arrayPattern') {
    const items = Array.isArray(value) && rest === null ? value : elementsOf(value);
    parts.forEach((element, at) => {
      if (element[0] !== null) bindElement(element, () => member(items, at), scope, declares);
    });
    if (rest !== null) bind(rest, born(items.slice(parts.length)), scope, declares);
  } else if (kind === 'objectPattern') {
    const keys = parts.map(element => propertyKey(evaluate(element[2], scope)));
    parts.forEach((element, at) =>
      bindElement(element, () => member(value, keys[at]), scope, declares));
    if (rest === null) return;
    const others = keysOf(value).filter(key => !keys.includes(key));
    const object = born(Object.fromEntries(others.map(key => [key, fieldOf(value, key)])));
    bind(rest, object, scope, declares);
  } else {
    evaluate(target, scope);
  }
}

function bindElement({ 0: target, 1: fallback }, read, scope, declares) {
  branch(() => {
    const value = read();
    if (fallback !== null && value instanceof Unknown) value.refuse();
    const isLacking = value === undefined && fallback !== null;
    bind(target, isLacking ? evaluate(fallback, scope) : value, scope, declares);
  });
}

function makeFunction(node, outer) {
  const { 0: kind, 2: parameters, 3: rest, 4: variables, 5: statements } = node;
  node.names ??= [...variables, ...namesIn(['', 0, parameters, rest])];
  return closure((values, self) => {
    const scope = new Scope(outer);
    if (kind === 'function') scope.declare('this', self);
    node.names.forEach(name => scope.declare(name, undefined));
    parameters.forEach((parameter, at) => {
      const { 0: target, 1: fallback } = parameter;
      if (target[0] === 'name' && fallback === null) scope.slots.get(target[2]).value = values[at];
      else bindElement(parameter, () => values[at], scope, true);
    });
    if (rest !== null) bind(rest, born(values.slice(parameters.length)), scope, true);
    const caller = line;
    const result = executeAll(statements, scopeFor(statements, scope))?.value;
    line = caller;
    return result;
  });
}

/** A target that can be read and then written, with its parts evaluated once. */
class Place {
  constructor(target, scope) {
    this.target = target;
    this.scope = scope;
    this.isMember = target[0] === 'member';
    this.owner = this.isMember ? evaluate(target[2], scope) : null;
    this.key = this.isMember ? evaluate(target[3], scope) : null;
  }

  get() {
    return this.isMember ? member(this.owner, this.key) : evaluate(this.target, this.scope);
  }

  set(value) {
    if (this.isMember) setMember(this.owner, this.key, value);
    else bind(this.target, value, this.scope, false);
    return value;
  }
}

function listOf(nodes, scope, callee) {
  const values = [];
  for (let at = 0; at < nodes.length; at++) {
    const node = nodes[at];
    if (node[0] === 'spread') values.push(...spread(evaluate(node[2], scope), callee));
    else values.push(evaluate(node, scope));
  }
  return values;
}

function copyFields(object, source) {
  if (source === null || source === undefined) return;
  if (pass === null || !isObject(source) || contents.has(source) || source instanceof Map) {
    for (const key of keysOf(source)) object[key] = fieldOf(source, key);
    return;
  }
  if (slots.get(source)?.has(ITEMS)) stuck(NO_TOTAL);
  for (const key of possibleKeys(source)) {
    const tree = peek(source, key);
    const before = ownValue(object, key);
    object[key] = before === ABSENT ? tree : over(tree, it => (it === ABSENT ? before : it));
  }
}

function unknownSyntax(node) {
  stuck(`it uses ${node[2]}. Write it with plain functions and loops`, node[1]);
}

const EXPRESSIONS = {
  unknown: unknownSyntax,
  value: node => node[2],
  regex: node => born(new RegExp(node[2], node[3])),
  arrow: makeFunction,
  function: makeFunction,
  name(node, scope) {
    const slot = scope.find(node[2]);
    if (slot === undefined) {
      return node[2] in GLOBALS ? GLOBALS[node[2]] : stuck(`it uses \`${node[2]}\``);
    }
    const value = slot.value instanceof Cases ? resolve(slot.value) : slot.value;
    if (value === UNSET) throw new ReferenceError('it is not declared yet');
    return value;
  },
  named(node, outer) {
    const scope = new Scope(outer);
    const callable = makeFunction(node[3], scope);
    scope.declare(node[2], callable, true);
    return callable;
  },
  template: (node, scope) => node[2].map(part => String(plain(evaluate(part, scope)))).join(''),
  array: (node, scope) => arrayFrom(node[2], scope),
  object(node, scope) {
    const object = {};
    for (const [key, value] of node[2]) {
      if (key === null) copyFields(object, evaluate(value, scope));
      else object[propertyKey(evaluate(key, scope))] = branch(() => evaluate(value, scope));
    }
    return born(object);
  },
  member(node, scope) {
    const owner = evaluate(node[2], scope);
    if (owner === CUT_SHORT || (node[4] && isNullish(owner))) return CUT_SHORT;
    const key = node[3][0] === 'value' ? node[3][2] : evaluate(node[3], scope);
    line = node[1];
    return (owner === ROW && pass !== null && sureCell(key)) || member(owner, key);
  },
  chain(node, scope) {
    const value = evaluate(node[2], scope);
    return value === CUT_SHORT ? undefined : value;
  },
  call({ 1: at, 2: target, 3: given, 4: isOptional }, scope) {
    let self;
    let callee;
    let start = at;
    if (target[0] === 'member') {
      self = evaluate(target[2], scope);
      if (self === CUT_SHORT || (target[4] && isNullish(self))) return CUT_SHORT;
      callee = member(self, evaluate(target[3], scope));
      start = target[1];
    } else {
      callee = evaluate(target, scope);
    }
    if (callee === CUT_SHORT || (isOptional && isNullish(callee))) return CUT_SHORT;
    const values = listOf(given, scope, callee);
    line = start;
    return invoke(callee, self, values);
  },
  new: (node, scope) => construct(evaluate(node[2], scope), listOf(node[3], scope)),
  assign({ 2: op, 3: target, 4: source }, scope) {
    const place = new Place(target, scope);
    if (op === '=') return place.set(evaluate(source, scope));
    const inner = op.slice(0, -1);
    const before = place.get();
    if (inner in ON_REAL_VALUES) return place.set(operate(inner, before, evaluate(source, scope)));
    return shortCircuit(inner, before, () => place.set(evaluate(source, scope)));
  },
  update({ 2: target, 3: step, 4: givesTheOld }, scope) {
    const place = new Place(target, scope);
    const before = toNumber(place.get());
    const after = place.set(compute('+', before, step));
    return givesTheOld ? before : after;
  },
  unary({ 2: op, 3: target }, scope) {
    if (op === 'delete') {
      if (pass !== null || target[0] !== 'member') stuck('it deletes a property for each row');
      const owner = concrete(evaluate(target[2], scope));
      return contents.has(owner) ? stuck(ONE_ROW) : delete owner[evaluate(target[3], scope)];
    }
    if (op === '~' && target[0] === 'unary' && target[2] === '~') {
      return operate('|', evaluate(target[3], scope), 0);
    }
    const value = evaluate(target, scope);
    if (op === '!') return not(value);
    if (op === '+') return toNumber(value);
    if (op === '-') return onNumber('negate', toNumber(value));
    if (op === '~') return operate('^', value, -1);
    return op === 'typeof' ? typeOf(value) : undefined;
  },
  binary({ 1: at, 2: op, 3: first, 4: second }, scope) {
    const left = evaluate(first, scope);
    if (op === '??') return isNullish(left) ? evaluate(second, scope) : left;
    if (op === '&&' || op === '||') return shortCircuit(op, left, () => evaluate(second, scope));
    const right = evaluate(second, scope);
    line = at;
    if (op === ',') return right;
    if (op === 'instanceof') return concrete(left) instanceof right;
    if (op !== 'in') return operate(op, left, right);
    if (hasOwn(right, left)) return true;
    if (isRecord(right) && isKeyedBy(right, left)) return false;
    return propertyKey(left) in Object.create(Object.getPrototypeOf(right));
  },
  choose({ 2: test, 3: then, 4: otherwise }, scope) {
    // A null that is not high is not 'low' either.
    const { 0: kind, 2: value } = otherwise;
    const isLabel = kind === 'template' || (kind === 'value' && isText(value));
    return evaluate(truthy(evaluate(test, scope), !isLabel) ? then : otherwise, scope);
  },
};

function endsInAJump(node) {
  const last = node[0] === 'block' ? node[2].at(-1) : node;
  if (last?.[0] === 'return') return last[2]?.[2] !== true;
  return last?.[0] === 'continue' || last?.[0] === 'break';
}

const STATEMENTS = {
  unknown: unknownSyntax,
  hoisted() {},
  break: () => BREAK,
  continue: () => CONTINUE,
  return: ({ 2: value }, scope) => new Jump('return', optional(value, scope)),
  evaluate: (node, scope) => void evaluate(node[2], scope),
  block: (node, scope) => executeAll(node[2], scopeFor(node[2], scope)),
  // Any error stops the split, so no handler is ever reached.
  try: (node, scope) => execute(node[2], scope),
  throw(node, scope) {
    if (pass !== null && isSurelyEmpty(currentRegion())) throw DEAD;
    evaluate(node[2], scope);
    throw new Error('thrown');
  },
  declare({ 2: keyword, 3: list }, scope) {
    for (const [target, source] of list) {
      if (source === null && keyword === 'var') continue;
      branch(() => bind(target, optional(source, scope), scope, true));
    }
  },
  if(node, scope) {
    const { 2: test, 3: then, 4: otherwise } = node;
    node.adding ??= addingIfNew(node) ?? false;
    if (pass !== null && node.adding && addIfNew(node.adding, scope)) return undefined;
    const mayDrop = (otherwise === null || otherwise[0] === 'if') && !endsInAJump(then);
    const chosen = truthy(evaluate(test, scope), mayDrop) ? then : otherwise;
    return chosen === null ? undefined : execute(chosen, scope);
  },
  switch(node, outer) {
    const { 2: subject, 3: cases } = node;
    const value = evaluate(subject, outer);
    node.all ??= cases.flatMap(([, statements]) => statements);
    const scope = scopeFor(node.all, outer);
    let start = cases.findIndex(([label]) =>
      label !== null && truthy(equals('===', value, evaluate(label, scope))));
    if (start < 0) start = cases.findIndex(([label]) => label === null);
    if (start < 0) return undefined;
    const jump = executeAll(cases.slice(start).flatMap(([, statements]) => statements), scope);
    return jump === BREAK ? undefined : jump;
  },
  for: forLoop,
  do: doLoop,
  in: forIn,
  of: forOf,
};
