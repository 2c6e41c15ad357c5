import { KeyObject, randomBytes, webcrypto, X509Certificate } from 'node:crypto';
import type { Enrolment } from '../provisioner.js';
import type { MachineAccess } from './config.js';
import { type Authority, CURVES, missingAccess } from './engine/access.js';

const CLOCK_SKEW_MS = 3_600_000;
const ED25519_PUBLIC_KEY_BYTES = 51;

/** Makes the key that one new machine proves itself with. */
export async function enrol(name: string, { scheme, access }: MachineAccess, now: number): Promise<Enrolment> {
  const missing = missingAccess({ scheme }, access);
  if (missing) throw new Error(`to reach a new machine, the Docker provisioner ${missing}`);
  if (scheme === 'ssh') return makeHostKey();
  if (!access.tls?.authority) return { variables: {} };
  const { cert, key } = await issueCertificate(name, access.tls.authority, now);
  return {
    variables: { 'tls.cert': cert.trim(), 'tls.key': key.trim(), 'tls.ca': access.tls.ca.trim() },
    identity: `x509 ${new X509Certificate(cert).fingerprint256}`,
  };
}

async function makeHostKey(): Promise<Enrolment> {
  const pair = await makeSshKey();
  return { variables: { 'ssh.hostKey': pair.private, 'ssh.hostKeyPublic': pair.public }, identity: pair.public };
}

export async function makeSshKey(): Promise<{ private: string; public: string }> {
  const { default: ssh2 } = await import('ssh2');
  for (;;) {
    const pair = ssh2.utils.generateKeyPairSync('ed25519');
    // ssh2 drops a key's leading zero bytes, which spoils one key in 256.
    if (Buffer.from(pair.public.split(' ')[1] ?? '', 'base64').length !== ED25519_PUBLIC_KEY_BYTES) continue;
    return { private: pair.private.trim(), public: pair.public.trim() };
  }
}

/** It serves only a server, so whoever reads one machine's user-data can't command the other engines with it. */
async function issueCertificate(name: string, ca: Authority, now: number): Promise<{ cert: string; key: string }> {
  const x509 = await import('@peculiar/x509');
  const issuer = new x509.X509Certificate(ca.certificate.toString());
  if (issuer.notAfter.getTime() <= now) throw new Error('the certificate in tls.ca has expired; renew it');
  const keys = await webcrypto.subtle.generateKey({ name: 'ECDSA', namedCurve: 'P-256' }, true, ['sign', 'verify']);
  const curve = CURVES[ca.key.asymmetricKeyDetails?.namedCurve ?? ''];
  const algorithm = {
    hash: 'SHA-256',
    ...(curve ? { name: 'ECDSA', namedCurve: curve } : { name: 'RSASSA-PKCS1-v1_5' }),
  };
  const pkcs8 = ca.key.export({ type: 'pkcs8', format: 'der' });
  const issuerKeyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const certificate = await x509.X509CertificateGenerator.create(
    {
      serialNumber: `01${randomBytes(16).toString('hex')}`,
      subject: [{ CN: [name] }],
      issuer: issuer.subjectName,
      notBefore: new Date(now - CLOCK_SKEW_MS),
      // Nothing renews a machine's certificate, so it lasts as long as the CA.
      notAfter: issuer.notAfter,
      publicKey: keys.publicKey,
      signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, algorithm, false, ['sign']),
      signingAlgorithm: algorithm,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: name }]),
        ...(issuerKeyId ? [new x509.AuthorityKeyIdentifierExtension(issuerKeyId)] : []),
      ],
    },
    webcrypto,
  );
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: certificate.toString('pem'), key };
}
