// Usage: node orders.js PORT WORKERS
// An HTTP service in the usual style: a chain of middleware, promises, closures and JSON. It keeps
// its latest answers, so that the old generation is collected too.
const cluster = require("cluster");
const crypto = require("crypto");
const http = require("http");

const products = Array.from({ length: 300 }, (_, id) => ({ id, name: `product ${id}`, cents: (id * 7919) % 5000 }));
const recent = new Map();

class Cart {
    constructor(seed) {
        this.lines = products.filter((product) => (product.id + seed) % 3 === 0).map((product) => ({ ...product, count: 1 + (seed % 4) }));
    }
    total() {
        return this.lines.reduce((sum, line) => sum + line.cents * line.count, 0);
    }
    render() {
        const escape = (text) => text.replace(/[<>& ]/g, (character) => `&#${character.charCodeAt(0)};`);
        return this.lines.sort((a, b) => a.cents - b.cents).map((line) => `<li>${escape(line.name)}: ${line.cents}`).join("");
    }
}

const middleware = [
    async function identify(context, next) {
        context.id = crypto.randomUUID();
        context.url = new URL(context.request.url, "http://localhost");
        await next();
    },
    async function remember(context, next) {
        await next();
        recent.set(context.id, context.cart);
        if (recent.size > 1000) recent.delete(recent.keys().next().value);
    },
    async function answer(context) {
        const cart = (context.cart = new Cart(parseInt(context.id.slice(0, 4), 16)));
        await new Promise(setImmediate);
        context.body = JSON.stringify({ total: cart.total(), html: cart.render() });
    },
];

async function serve(request, response) {
    const context = { request };
    const run = (index) => middleware[index](context, () => run(index + 1));
    await run(0);
    response.writeHead(200, { "Content-Type": "application/json" }).end(context.body);
}

const [port, workers] = process.argv.slice(2).map(Number);
if (cluster.isPrimary && workers > 0) for (let i = 0; i < workers; i++) cluster.fork();
else http.createServer(serve).listen(port, "127.0.0.1");
