import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { fileURLToPath } from "node:url";
import typescript from "typescript-eslint";

const project = fileURLToPath(new URL("tsconfig.json", import.meta.url));

export default [
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  hooks.configs["recommended-latest"],
  {
    languageOptions: { parserOptions: { project } },
    rules: {
      eqeqeq: ["error", "smart"],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
];
