// Holds objects among garbage, prints its own figures, and ends with its input.
package main

import (
	"encoding/json"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

var kept [][]byte
var garbage []byte

func filled(bytes int) []byte {
	block := make([]byte, bytes)
	for i := range block {
		block[i] = 1
	}
	return block
}

func main() {
	var stats runtime.MemStats

	for i := 0; i < 200000; i++ {
		kept = append(kept, filled(16+i%700))
		garbage = filled(300)
	}
	kept = append(kept, filled(20<<20))
	mode := append(os.Args, "")[1]
	if mode == "burst" || mode == "burst-and-free" {
		// With no goal for the heap, the runtime gives nothing back by itself.
		debug.SetGCPercent(-1)
		for i := 0; i < 2000; i++ {
			kept = append(kept, filled(100000))
		}
		kept = nil
		// Or the runtime may give it all back by itself before it has been seen.
		debug.SetGCPercent(-1)
		runtime.GC()
	}
	if mode != "burst" {
		debug.FreeOSMemory()
	}
	runtime.ReadMemStats(&stats)
	json.NewEncoder(os.Stdout).Encode(stats)
	for mode == "grow" {
		kept = append(kept, filled(100000))
		time.Sleep(10 * time.Millisecond)
	}
	os.Stdin.Read(make([]byte, 1))
	runtime.KeepAlive(kept)
}
