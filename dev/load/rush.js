// A k6 rush on one sale of your own deployment. It places real orders, so use a sale made for it:
//   k6 run -e GATEWAY=http://127.0.0.1:8080 -e SALE=load-test -e SERVICE_KEY=… -e RATE=2000 -e SECONDS=30 rush.js

import { check } from "k6";
import execution from "k6/execution";
import http from "k6/http";
import { Counter } from "k6/metrics";

const [rate, seconds] = [Number(__ENV.RATE ?? 1000), Number(__ENV.SECONDS ?? 10)];
const accepted = new Counter("accepted");

/** An open load: arrivals do not wait for answers. @type {import("k6/options").Options} */
export const options = {
  scenarios: {
    rush: { executor: "constant-arrival-rate", rate, duration: `${seconds}s`, preAllocatedVUs: Math.min(rate, 256) },
  },
  thresholds: { checks: ["rate>0.99"] },
};

http.setResponseCallback(http.expectedStatuses(202, 409));

export const setup = () => Date.now();

/** @param {number} run Keeps this run's buyers apart from the last one's. */
export default function (run) {
  const headers = {
    Authorization: `Bearer ${__ENV.SERVICE_KEY}`,
    "X-Buyer-Id": `k6-${run}-${execution.scenario.iterationInTest}`,
  };
  const response = http.post(`${__ENV.GATEWAY}/v1/sales/${__ENV.SALE}/orders`, null, { headers });
  accepted.add(response.status === 202 ? 1 : 0);
  check(response, { "accepted or sold out": ({ status }) => status === 202 || response.json("code") === "sold_out" });
}
