import type { Secrets } from './secrets.js';

/** Other braces, such as cloud-init's Jinja and Docker's formats, are left alone. */
const PLACEHOLDER = /(^[ \t]*)?\{\{\s*(poolscale|secrets)\.([\w.-]+)\s*\}\}/gm;

/**
 * Fills in `{{poolscale.KEY}}` and `{{secrets.NAME}}`. Where a placeholder begins its line, each line of the value gets
 * that line's indentation, so that a PEM block is valid inside YAML.
 */
export async function renderUserData(
  template: string,
  variables: Record<string, string>,
  secrets: Secrets,
): Promise<string> {
  const text = template.replaceAll('\r\n', '\n');
  const values = new Map(Object.entries(variables).map(([key, value]) => [`poolscale.${key}`, value]));
  for (const [, , scope, key = ''] of text.matchAll(PLACEHOLDER)) {
    if (values.has(`${scope}.${key}`)) continue;
    if (scope === 'poolscale') {
      const offered = Object.keys(variables).join(', ');
      throw new Error(
        `userData uses {{poolscale.${key}}}, but with this provisioner's config there is only: ${offered}`,
      );
    }
    values.set(`secrets.${key}`, await secrets.read(key));
  }
  return text.replace(PLACEHOLDER, (_, indent: string | undefined = '', scope: string, key: string) => {
    const lines = (values.get(`${scope}.${key}`) ?? '').replace(/\n$/, '').split('\n');
    return lines.map((line) => indent + line).join('\n');
  });
}
