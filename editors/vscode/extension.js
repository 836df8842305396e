"use strict";

const os = require("node:os");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

const LANGUAGES = ["c", "cpp", "cuda-cpp", "hip"];

let client;
// Restarts wait for each other, so that two servers never run at once.
let restarting = Promise.resolve();

function createClient() {
  const settings = vscode.workspace.getConfiguration("regfix");
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const trustedFolders = vscode.workspace.isTrusted ? folders : [];
  // A relative `regfix.path` must not find a program in a folder that is not trusted.
  const cwd = trustedFolders[0] ?? os.homedir();
  return new LanguageClient(
    "regfix",
    { command: settings.get("path"), args: ["server"], options: { cwd } },
    {
      documentSelector: LANGUAGES.map((language) => ({ scheme: "file", language })),
      initializationOptions: { trustedFolders, measure: settings.get("measure") },
    },
  );
}

async function stop() {
  if (client?.isRunning()) {
    await client.stop();
  }
}

async function start() {
  client = createClient();
  await client.start();
}

function restart() {
  restarting = restarting
    .then(stop)
    .then(start)
    .catch((error) => {
      vscode.window.showErrorMessage(
        `regfix did not start: ${error.message ?? error}. Install it, or set regfix.path.`,
      );
    });
  return restarting;
}

function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("regfix.restart", restart),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeWorkspaceFolders(restart),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("regfix") && restart(),
    ),
  );
  return restart();
}

module.exports = { activate, deactivate: stop };
