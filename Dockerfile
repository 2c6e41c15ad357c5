FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json tsconfig.build.json ./
COPY scripts/write-schemas.mjs scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

# The image has no mongod: give it a database with mongodb.url or POOLSCALE_MONGODB_URL.
FROM node:24-bookworm-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY LICENSE /app/
COPY docs /app/docs
RUN chmod +x /app/dist/cli/main.js && ln -s /app/dist/cli/main.js /usr/local/bin/poolscale
ENV NODE_ENV=production POOLSCALE_CONFIG=/etc/poolscale/poolscale.yaml
WORKDIR /etc/poolscale
# The user node, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["poolscale", "health"]
ENTRYPOINT ["poolscale"]
CMD ["daemon"]
