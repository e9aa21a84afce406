package main

import "github.com/spf13/cobra"

func manageCommands(*flags) []*cobra.Command { return nil }
