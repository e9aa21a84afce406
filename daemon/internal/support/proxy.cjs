// Sends fetch, http and https through the sandbox's proxy, on a Node that is too
// old to know NODE_USE_ENV_PROXY. It confines nothing: there is no other way out.
'use strict';

function install(proxy) {
  const http = require('node:http');
  const https = require('node:https');
  const net = require('node:net');
  const tls = require('node:tls');
  const direct = (process.env.NO_PROXY || '').split(',');

  function tunnel(host, port, done) {
    if (direct.includes(host) || `${host}:${port}` === proxy.host) {
      const socket = net.connect(port, host);
      socket.once('error', done).once('connect', () => done(null, socket.off('error', done)));
      return;
    }
    const path = net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
    const request = http.request({ host: proxy.hostname, port: proxy.port, method: 'CONNECT', path, agent: false });
    request.once('error', done).once('connect', (response, socket, head) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        done(new Error(`the proxy answered ${response.statusCode} for ${path}`));
        return;
      }
      socket.unshift(head);
      done(null, socket);
    });
    request.end();
  }

  function connect(host, port, tlsOptions, done) {
    tunnel(host, Number(port), (error, socket) => {
      if (error || !tlsOptions) {
        done(error, socket);
        return;
      }
      const servername = tlsOptions.servername || (net.isIP(host) ? undefined : host);
      const secure = tls.connect({ ...tlsOptions, socket, host, servername });
      secure.once('error', done).once('secureConnect', () => done(null, secure.off('error', done)));
    });
  }

  for (const { globalAgent } of [http, https]) {
    const plain = globalAgent.createConnection;
    globalAgent.createConnection = function (options, done) {
      if (options.socketPath) return plain.call(this, options, done);
      connect(options.host, options.port, globalAgent.protocol === 'https:' && options, done);
    };
  }

  const plainFetch = globalThis.fetch;
  if (!plainFetch) return;
  const dispatcher = Symbol.for('undici.globalDispatcher.1');
  let first = true;
  globalThis.fetch = function fetch(...args) {
    // Node's client is not exported, but loading it leaves its default agent here.
    if (first && new Headers() && globalThis[dispatcher]?.constructor.name === 'Agent') {
      globalThis[dispatcher] = new globalThis[dispatcher].constructor({
        connect({ hostname, port, protocol, servername }, done) {
          const secure = protocol === 'https:';
          connect(hostname.replace(/^\[|\]$/g, ''), port || (secure ? 443 : 80), secure && { servername }, done);
        },
      });
    }
    first = false;
    return plainFetch(...args);
  };
}

if (process.env.HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  install(new URL(process.env.HTTPS_PROXY));
}
