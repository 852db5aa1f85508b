// Stepwell's exported module, with inputs and results that stay on the device.

import { leaves, mapTree } from "./protocol.js";

export function ways({ url, device, threads, has_state }, inputs) {
  async function exported() {
    const { load } = await import(new URL("export/index.js", url));
    const model = await load({ device, threads });
    const given = inputs.slice(has_state ? 1 : 0);
    const uploaded = await Promise.all(leaves(given).map(({ data }) => model.upload(data)));
    const args = mapTree(() => uploaded.shift(), given);
    return {
      call: () => model.run.onDevice(...args),
      release: (result) => leaves(result).forEach((x) => x.dispose()),
      wait: () => model.synchronize(),
      read: async (result) => [
        ...(has_state ? leaves(await model.getState()) : []),
        ...(await Promise.all(leaves(result).map((x) => x.read()))),
      ],
    };
  }
  return { exported };
}
