// Checks a checkpoint or a proof with Go's own packages: check KEY FILE [EARLIER_CHECKPOINT].
package main

import (
	"encoding/base64"
	"encoding/hex"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func open(text string) (int64, tlog.Hash) {
	verifiers := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	lines := strings.Split(must(note.Open([]byte(text), verifiers)).Text, "\n")
	return must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
}

func hashes(lines []string) (proof []tlog.Hash) {
	for _, line := range lines {
		proof = append(proof, must(tlog.ParseHash(line)))
	}
	return proof
}

func main() {
	text := string(must(os.ReadFile(os.Args[2])))
	head, signed, _ := strings.Cut(text, "\n\n")
	switch lines := strings.Split(head, "\n"); {
	case lines[0] == "c2sp.org/tlog-proof@v1":
		size, root := open(signed)
		event := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
		leaf := tlog.RecordHash(must(hex.DecodeString(string(event[9:73]))))
		index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
		must(0, tlog.CheckRecord(hashes(lines[3:]), size, root, index, leaf))
	case strings.HasPrefix(lines[0], "old "):
		size, root := open(signed)
		oldSize, oldRoot := open(string(must(os.ReadFile(os.Args[3]))))
		must(0, tlog.CheckTree(hashes(lines[1:]), size, root, oldSize, oldRoot))
	default:
		open(text)
	}
}
