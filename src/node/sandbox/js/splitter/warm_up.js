// A run on made-up answers, which asks the node nothing and leaves nothing behind.

const USUAL_TABLE = JSON.stringify({
  columns: [
    { name: 'x', type: 'number', hasNulls: false },
    { name: 'k', type: 'text', hasNulls: false },
  ],
  isOrdered: true,
  isPooled: false,
});

function madeUpAnswer(question) {
  const { plan } = parsed(question);
  const values = plan.metrics.map(() => 10);
  const key = plan.keys.map(() => 'a');
  return JSON.stringify({ groups: [{ key, values }], mayLackGroups: false });
}

function warmUp(tree) {
  const toTheNode = send;
  send = madeUpAnswer;
  try {
    return main(tree, USUAL_TABLE, '{}');
  } finally {
    send = toTheNode;
    for (const map of [answers, columns, contents, closures, slots, bornIn]) map.clear();
  }
}
