module.exports = {
  root: true,
  extends: "eslint:recommended",
  env: { browser: true, es6: true },
  parserOptions: { ecmaVersion: 2020 },
  rules: {
    // The files share one scope, which only the type checker sees whole.
    "no-undef": "off",
    "no-unused-vars": ["error", { vars: "local" }],
    "complexity": ["error", 15],
    "eqeqeq": "error",
    "indent": ["error", 2],
    "max-len": ["error", 120],
    "no-eval": "error",
    "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(
      (property) => ({ property, message: "Names must stay text." }))],
    "no-shadow": "error",
    "no-var": "error",
    "prefer-const": "error",
    "quotes": ["error", "double"],
    "semi": "error",
  },
};
