// Answers as Prometheus does, with Go's own regular expressions. It reads a line of values and then
// a pattern on each line, all in hex. For each pattern it prints "error", or the indexes of the
// values that match.
package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"strings"
)

func main() {
	lines := bufio.NewScanner(os.Stdin)
	lines.Scan()
	values := strings.Split(lines.Text(), ",")
	for lines.Scan() {
		pattern, _ := hex.DecodeString(lines.Text())
		alone, err := regexp.Compile("(?s)" + string(pattern))
		if _, bare := regexp.Compile(string(pattern)); err != nil || bare != nil {
			fmt.Println("error")
			continue
		}
		alone.Longest()
		for index, spelled := range values {
			value, _ := hex.DecodeString(spelled)
			if at := alone.FindIndex(value); at != nil && at[0] == 0 && at[1] == len(value) {
				fmt.Print(index, " ")
			}
		}
		fmt.Println()
	}
}
