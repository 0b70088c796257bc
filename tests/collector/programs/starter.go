// starter exec|spawn PROGRAM...: Go starts programs with its own system call instructions.
package main

// #include <stdlib.h>
import "C"

import (
	"os"
	"syscall"
)

func main() {
	C.malloc(1234)
	if os.Args[1] == "exec" {
		panic(syscall.Exec(os.Args[2], os.Args[2:], os.Environ()))
	}
	child, err := syscall.ForkExec(os.Args[2], os.Args[2:], &syscall.ProcAttr{Env: os.Environ()})
	if err != nil {
		panic(err)
	}
	syscall.Wait4(child, nil, 0, nil)
}
