// Keeps the Go files that npm packages carry out of the skilld module.
module skilld/integrations/js
