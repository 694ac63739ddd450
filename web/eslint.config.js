import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["vendor"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, dagre: "readonly" } },
    rules: {
      eqeqeq: "error",
      // Recorded text must never be read as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  // The agents that the slow tests run.
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
