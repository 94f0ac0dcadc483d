import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  { languageOptions: { sourceType: "script", globals: globals.browser } },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { files: ["**/page/**"], languageOptions: { sourceType: "module" } },
  { files: ["**/page/tests/**"], languageOptions: { globals: globals.node } },
];
