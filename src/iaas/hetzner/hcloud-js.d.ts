/** Only the transport is declared: the resource classes throw on today's replies, even after a create has succeeded. */
declare module 'hcloud-js' {
  export interface HttpReply {
    status: number;
    headers: Record<string, string | undefined>;
    data: unknown;
  }

  export interface Http {
    interceptors: { response: { clear(): void } };
    /** Takes axios's request config. */
    request(config: Record<string, unknown>): Promise<HttpReply>;
  }

  const hcloud: { Client: new (options: { token: string; baseURL: string; timeout: number }) => { axios: Http } };
  export default hcloud;
}
