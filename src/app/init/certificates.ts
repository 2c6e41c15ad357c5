import { KeyObject, webcrypto } from 'node:crypto';

export const CERTIFICATE_FILES = ['ca.pem', 'ca-key.pem', 'cert.pem', 'key.pem'] as const;

const CLOCK_SKEW_MS = 3_600_000;
const LIFE_MS = 3650 * 86_400_000;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** A new certificate authority, and the client certificate with which poolscale commands the engines. */
export async function makeCertificates(now: number): Promise<Record<(typeof CERTIFICATE_FILES)[number], string>> {
  const x509 = await import('@peculiar/x509');
  const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
    webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const [authority, client] = await Promise.all([newKeys(), newKeys()]);
  const issuer = 'CN=poolscale CA';
  const issuerKey = await x509.SubjectKeyIdentifierExtension.create(authority.publicKey);
  type Extension = InstanceType<typeof x509.Extension>;
  const issue = async (subject: string, publicKey: webcrypto.CryptoKey, extensions: Extension[]): Promise<string> => {
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer,
      notBefore: new Date(now - CLOCK_SKEW_MS),
      notAfter: new Date(now + LIFE_MS),
      publicKey,
      signingKey: authority.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions,
    });
    return `${certificate.toString('pem')}\n`;
  };
  return {
    'ca.pem': await issue(issuer, authority.publicKey, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      issuerKey,
    ]),
    'ca-key.pem': pemOf(authority.privateKey),
    'cert.pem': await issue('CN=poolscale', client.publicKey, [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
      new x509.AuthorityKeyIdentifierExtension(issuerKey.keyId),
    ]),
    'key.pem': pemOf(client.privateKey),
  };
}

function pemOf(key: webcrypto.CryptoKey): string {
  return KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString();
}
