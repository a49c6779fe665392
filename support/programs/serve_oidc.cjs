// An OpenID Connect provider on loopback, which prints its issuer. The JSON file that it is given
// is read at each use: {redirect_uri, accounts: {sub: claims}, thin_tokens}.
const { generateKeyPairSync } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { createRequire } = require("node:module");
const { text } = require("node:stream/consumers");

const [project, file] = process.argv.slice(2);
const { Provider } = createRequire(project)("oidc-provider");
const settings = () => JSON.parse(readFileSync(file, "utf8"));

function provide(issuer) {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const redirect_uris = ["http://localhost/unused"];
  const provider = new Provider(issuer, {
    clients: [
      { client_id: "inbox", client_secret: "s3cret: +/%", redirect_uris },
      { client_id: "public", token_endpoint_auth_method: "none", redirect_uris },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["only for tests"] },
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } }, // its pages load fonts from elsewhere
    renderError: (context, fault) => { context.body = fault; },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims(use) {
        const { accounts, thin_tokens } = settings();
        return { ...(thin_tokens && use === "id_token" ? {} : accounts[sub]), sub };
      },
    }),
    async loadExistingGrant({ oidc }) { // so that nobody is asked to consent
      const { client, session } = oidc;
      const grant = new provider.Grant({ clientId: client.clientId, accountId: session.accountId });
      grant.addOIDCScope("openid email groups");
      await grant.save();
      return grant;
    },
  });
  provider.Client.prototype.redirectUriAllowed = (uri) => uri === settings().redirect_uri;
  return provider;
}

async function interact(provider, request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    response.end('<form method="post"><label>Account <input name="sub"></label><button>Go</button>');
    return;
  }
  const accountId = new URLSearchParams(await text(request)).get("sub");
  const result = accountId ? { login: { accountId } } : { error: "access_denied" };
  await provider.interactionFinished(request, response, result);
}

const server = createServer().listen(0, "127.0.0.1", () => {
  const provider = provide(`http://127.0.0.1:${server.address().port}`);
  const handle = provider.callback();
  server.on("request", (request, response) =>
    request.url.startsWith("/interaction/")
      ? interact(provider, request, response)
      : handle(request, response));
  console.log(provider.issuer);
});
