package main

import "github.com/spf13/cobra"

func testCommands(*flags) []*cobra.Command { return nil }
