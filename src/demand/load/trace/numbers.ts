export type DecimalMark = 'point' | 'comma';

const FORMS: Record<DecimalMark, RegExp> = {
  point: /^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i,
  comma: /^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?$/i,
};

/** NaN where the text is no number under this mark. */
export function numberOf(text: string, mark: DecimalMark): number {
  if (/^\d+$/.test(text)) return Number(text);
  const bare = text
    .replace(/(?<=\d)[ '’_](?=\d{3}(?!\d))/g, '')
    .replace(/ ?%$/, '')
    .replace(/^[−–]/, '-');
  if (!FORMS[mark].test(bare)) return NaN;
  return Number(mark === 'point' ? bare.replaceAll(',', '') : bare.replaceAll('.', '').replace(',', '.'));
}

export function isNumber(text: string): boolean {
  return !Number.isNaN(numberOf(text, 'point')) || !Number.isNaN(numberOf(text, 'comma'));
}

/** The mark that a column's own cells prove, or else the index of a cell such as `1,234` that depends on it. */
export function decimalMarkOf(cells: string[], delimiter: string): DecimalMark | { ambiguous: number } {
  const proofs = { point: 0, comma: 0 };
  let ambiguous: number | undefined;
  for (const [index, cell] of cells.entries()) {
    if (!/[.,]/.test(cell)) continue;
    const [point, comma] = [numberOf(cell, 'point'), numberOf(cell, 'comma')].map((value) => !Number.isNaN(value));
    if (point && comma) ambiguous ??= index;
    else if (point || comma) proofs[point ? 'point' : 'comma']++;
  }
  if (proofs.point + proofs.comma > 0 || ambiguous === undefined)
    return proofs.comma > proofs.point ? 'comma' : 'point';
  // Where commas separate the cells, a point is not used for thousands.
  return delimiter === ',' && !cells.some((cell) => cell.includes(',')) ? 'point' : { ambiguous };
}
