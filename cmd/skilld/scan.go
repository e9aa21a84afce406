package main

import "github.com/spf13/cobra"

func scanCommands(*flags) []*cobra.Command { return nil }
