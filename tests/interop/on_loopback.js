// Given to `node --import`, it keeps a server that calls `listen(port, callback)` off all other interfaces.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest);
};
