package yamlfile

import "bytes"

// MaxItems is the most that CheckSize allows. A parser needs about a kilobyte for each item.
const MaxItems = 200_000

// maxBytes is the most text that CheckSize allows.
const maxBytes = 8 << 20

// Items estimates the keys and list items of YAML or JSON without parsing it. It counts
// the signs that can start one, those in strings and comments too, so it is never too low.
func Items(data []byte) int {
	items := 0
	for _, sign := range []string{":", ",", "[", "{", "?", "- ", "-\t", "-\n", "-\r", "-\x00"} {
		items += bytes.Count(data, []byte(sign))
	}
	return items
}

// CheckSize refuses a file that would take too much memory to parse. Its error is a problem.Problem.
func CheckSize(file string, data []byte) error {
	if len(data) <= maxBytes && Items(data) <= MaxItems {
		return nil
	}
	return fault(file, 0, "the YAML is too large: it has more than 8 MiB, or about 200,000 keys and list items",
		"keep bulk data in an image or a volume, or in a chart's file that a template reads with .Files")
}
