// What the browser tests share. The system tests start the servers, and run these in the site's directory.

import assert from "node:assert/strict";

import { chromium } from "playwright-core";

const { CHROMIUM, GATEWAY, WORKER, SERVICE_KEY, ADMIN_KEY } = process.env;

export async function inBrowser(steps) {
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  const faults = [];
  const open = async (address, viewport) => {
    const page = await browser.newPage({ viewport, timezoneId: "Asia/Shanghai" });
    page.on("pageerror", (error) => faults.push(error));
    page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
    page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(request.url()));
    await page.goto(address);
    return page;
  };
  try {
    await steps(open);
  } finally {
    for (const page of browser.contexts().flatMap((context) => context.pages()))
      await page.screenshot({ path: "last.png" });
    await browser.close();
    assert.deepEqual(faults, []);
  }
}

async function call(url, key, { method = "POST", body, headers }) {
  const response = await fetch(url, {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${key}`, ...headers },
  });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

export const admin = (method, path, body) => call(`${WORKER}/admin/v1/${path}`, ADMIN_KEY, { method, body });
export const shop = (path, body, buyer) =>
  call(`${GATEWAY}/v1/${path}`, SERVICE_KEY, { body, headers: buyer && { "X-Buyer-Id": buyer } });
