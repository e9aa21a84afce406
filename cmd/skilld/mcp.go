package main

import "github.com/spf13/cobra"

func mcpCommands(*flags) []*cobra.Command { return nil }
