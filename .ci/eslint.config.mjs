import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/page/**"], languageOptions: { sourceType: "module" } },
  { files: ["**/page/tests/**"], languageOptions: { globals: globals.node } },
];
