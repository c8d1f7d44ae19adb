// The mends that are simplest in JavaScript. This runs once, before the built-ins are frozen.
(function (helpers, unsupported) {
  'use strict';

  function replace(owner, methods) {
    for (const [name, value] of Object.entries(methods)) {
      Object.defineProperty(owner, name, { value });
    }
  }

  // Boa's `for..in` leaves its iterator behind when an error passes through it. In a generator of
  // its own, it has no other loop to mislead.
  helpers.keys = function* (object) {
    for (const key in object) yield key;
  };

  // Boa's `clear` loses the place of an iterator that is under way. Its `delete` does not.
  for (const { prototype } of [Map, Set]) {
    const { keys, delete: remove } = prototype;
    replace(prototype, {
      clear() {
        for (const key of [...keys.call(this)].reverse()) remove.call(this, key);
      },
    });
  }

  // Boa puts a backslash before each slash, even one that has its own, which spoils a pattern
  // that is built from another.
  const { get: source } = Object.getOwnPropertyDescriptor(RegExp.prototype, 'source');
  Object.defineProperty(RegExp.prototype, 'source', {
    get() {
      const pattern = source.call(this).replaceAll('\\/', '/');
      return pattern.replace(/\\.|\[(?:\\.|[^\]])*\]|\//gs, part => (part === '/' ? '\\/' : part));
    },
  });

  // Boa has no locale data, and would ignore what these are asked for.
  function english(locale) {
    if (locale !== undefined && !/^en(-US)?$/.test(locale)) unsupported();
  }
  replace(BigInt.prototype, {
    toLocaleString(locale, options) {
      english(locale);
      if (options !== undefined) unsupported();
      return String(this).replace(/\B(?=(\d{3})+$)/g, ',');
    },
  });
  replace(String.prototype, {
    toLocaleLowerCase(locale) {
      english(locale);
      return String.prototype.toLowerCase.call(this);
    },
    toLocaleUpperCase(locale) {
      english(locale);
      return String.prototype.toUpperCase.call(this);
    },
  });
  replace(Array.prototype, {
    toLocaleString(locale, options) {
      return Array.from(this, item => item?.toLocaleString(locale, options)).join(',');
    },
  });
})
