package httpapi

// adminRoutes change the installed skills.
var adminRoutes = map[string]func(call) error{}
