// Keeps much of the standard library busy, and writes a profile of that with Go's own profiler.
package main

import (
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"sort"
	"strconv"
)

type order struct {
	Name  string
	Price float64
	Tags  map[string]int
}

func serve(pattern *regexp.Regexp, packer *flate.Writer) {
	var orders []order
	for i := 0; i < 200; i++ {
		name := fmt.Sprintf("item-%x", i*2654435761)
		orders = append(orders, order{name, float64(i) / 7, map[string]int{name: i}})
	}
	sort.Slice(orders, func(a, b int) bool { return orders[a].Name < orders[b].Name })
	text, _ := json.Marshal(orders)
	json.Unmarshal(text, &orders)
	packer.Write(pattern.ReplaceAll(text, nil))
}

// The arguments are the profile's path and a number of rounds.
func main() {
	file, _ := os.Create(os.Args[1])
	rounds, _ := strconv.Atoi(os.Args[2])
	pattern := regexp.MustCompile(`[a-f]+\d`)
	packer, _ := flate.NewWriter(io.Discard, 5)
	pprof.StartCPUProfile(file)
	for i := 0; i < rounds; i++ {
		serve(pattern, packer)
	}
	pprof.StopCPUProfile()
}
