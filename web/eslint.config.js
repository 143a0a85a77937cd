import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const markup = "What a tool wrote must stay text.";

export default defineConfig({ ignores: ["test-results", "eslint.config.js"] }, js.configs.recommended, typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "no-restricted-syntax": [
      "error",
      { selector: "JSXAttribute[name.name='dangerouslySetInnerHTML']", message: markup },
      { selector: "MemberExpression[property.name=/^(inner|outer|insertAdjacent)HTML$/]", message: markup },
    ],
  },
});
