//go:build !linux

package testengine

import "syscall"

func attributes() *syscall.SysProcAttr { return nil }
