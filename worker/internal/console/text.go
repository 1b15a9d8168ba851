package console

import (
	"cmp"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

// functions are what templates may call. None returns markup, so all text is escaped where it stands.
var functions = template.FuncMap{
	"static":  func(name string) string { return "/static/" + name + "?v=" + staticVersion() },
	"add":     func(a, b int) int { return a + b },
	"sub":     func(a, b int) int { return a - b },
	"lower":   strings.ToLower,
	"heading": func(text string) string { return strings.TrimSuffix(sentence(text), ".") },
	"stamp":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },

	"verb": verb,
	"look": lookOf, "releaseLook": releaseLook, "releaseBar": releaseBar, "clusterBar": clusterBar, "waveBar": waveBar, "sum": sum,
	"number": number, "count": count, "sentence": sentence, "prose": prose, "diff": diffLines, "version": versionName, "few": few,

	"ago": words.Ago, "span": words.Span, "short": words.Short, "names": words.Names, "kind": words.Kind, "commitOf": words.CommitOf,
	"planned": words.Planned, "tally": words.Tally, "pin": words.Pin, "problem": words.Problem, "chart": words.Chart,
	"object": words.Object, "beside": words.Beside, "signed": words.Signed, "heldTitle": words.HeldTitle, "repaired": words.Repaired,
}

// number reads like 20,000.
func number(n int) string { return message.NewPrinter(language.English).Sprintf("%d", n) }

func count(n int, noun string) string {
	return strings.Replace(words.Count(n, noun), strconv.Itoa(n), number(n), 1)
}

// sentence makes one of the hub's messages stand alone.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	// A name, such as shop/7, keeps its case.
	if word, _, _ := strings.Cut(text, " "); !strings.ContainsAny(word, "/:-.") {
		text = string(unicode.ToUpper(first)) + text[size:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

// phrase is a stretch of a message.
type phrase struct {
	Text string
	Code bool
}

// prose finds the commands, between backticks, in one of the hub's messages.
func prose(text string) []phrase {
	parts := strings.Split(text, "`")
	if len(parts)%2 == 0 {
		return []phrase{{Text: text}}
	}
	phrases := make([]phrase, len(parts))
	for i, part := range parts {
		phrases[i] = phrase{part, i%2 == 1}
	}
	return phrases
}

// versionName is a commit, or for an upload the number of its rollout.
func versionName(v api.Running) string {
	return cmp.Or(words.Short(v.Commit), words.When(v.Version != 0, "#"+strconv.Itoa(v.Version)), "none")
}

// fewClusters is how many clusters a list names before it counts the rest.
const fewClusters = 6

func few(names []string) api.SomeClusters {
	return api.SomeClusters{Count: len(names), Names: names[:min(len(names), fewClusters)]}
}

// A listing is cut at either of these, since a browser freezes on megabytes of lines.
const (
	listingLines = 2000
	listingBytes = 96 << 10
)

// listing is the start of a long text.
type listing struct {
	Lines []line
	// More counts the lines that are left out.
	More int
}

type line struct{ Class, Text string }

func listingOf(text string, mostLines, mostBytes int, classOf func(string) string) listing {
	var out listing
	for text := range strings.Lines(text) {
		if mostBytes -= len(text); mostBytes < 0 || len(out.Lines) == mostLines {
			out.More++
			continue
		}
		out.Lines = append(out.Lines, line{classOf(text), strings.TrimSuffix(text, "\n")})
	}
	return out
}

// diffLines has a smaller limit, since a page may hold many diffs.
func diffLines(text string) listing {
	return listingOf(text, listingLines/8, listingBytes/8, func(line string) string {
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			return "file"
		case strings.HasPrefix(line, "@@"):
			return "hunk"
		case line[0] == '+':
			return "plus"
		case line[0] == '-':
			return "minus"
		default:
			return ""
		}
	})
}

func yamlLines(text string) listing {
	return listingOf(text, listingLines, listingBytes, func(line string) string { return words.When(line == "---\n", "hunk") })
}
