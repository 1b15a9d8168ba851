package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fenced    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	link      = regexp.MustCompile(`\]\(([^):]+)\)|src="([^":]+)"`)
	notInSlug = regexp.MustCompile(`[^\p{L}\d _-]`)
	pageName  = regexp.MustCompile(`\bdocs/[a-z/-]{2,}\.md(#[a-z0-9-]+)?`)
	testName  = regexp.MustCompile("`(Test[A-Z]\\w+)`")
)

// checkout returns the files of the project, and the text of those that people write, test data aside.
func checkout(t *testing.T) (fs.FS, map[string]string) {
	t.Helper()
	root, texts := os.DirFS(Root(t)), map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", "bin", "dist"}, name) || entry.Name() == "testdata"):
			return fs.SkipDir
		case !slices.Contains([]string{".md", ".go", ".yaml", ".txt", ".tpl", ".html"}, path.Ext(name)):
			return nil
		}
		data, err := fs.ReadFile(root, name)
		texts[name] = string(data)
		return err
	}))
	return root, texts
}

// anchors returns what GitHub and GitLab make of a page's headings.
func anchors(page string) []string {
	var all []string
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	root, texts := checkout(t)
	linked := map[string]bool{}
	check := func(from, file, anchor string) {
		_, err := fs.Stat(root, file)
		if assert.NoError(t, err, "a link in %s", from) && anchor != "" {
			assert.True(t, slices.Contains(anchors(texts[file]), anchor), "%s links to %s#%s, which is no heading", from, file, anchor)
		}
	}
	for name, text := range texts {
		for _, mention := range pageName.FindAllString(text, -1) {
			file, anchor, _ := strings.Cut(mention, "#")
			check(name, file, anchor)
		}
		if path.Ext(name) != ".md" {
			continue
		}
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1]+match[2], "#")
			if file == "" {
				file = path.Base(name)
			}
			file = path.Join(path.Dir(name), file)
			check(name, file, anchor)
			linked[file] = linked[file] || name == "README.md"
		}
	}
	require.NotEmpty(t, linked)
	for name := range texts {
		if strings.HasPrefix(name, "docs/") {
			assert.True(t, linked[name], "README.md does not list %s", name)
		}
	}
}

func TestEveryTestThatThePagesNameExists(t *testing.T) {
	_, texts := checkout(t)
	var tests strings.Builder
	for name, text := range texts {
		if strings.HasSuffix(name, "_test.go") {
			tests.WriteString(text)
		}
	}
	for name, text := range texts {
		if path.Ext(name) != ".md" {
			continue
		}
		for _, match := range testName.FindAllStringSubmatch(text, -1) {
			exists := strings.Contains(tests.String(), "\nfunc "+match[1])
			assert.True(t, exists, "%s names %s, but no test's name begins so", name, match[1])
		}
	}
}
