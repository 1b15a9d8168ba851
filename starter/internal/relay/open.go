package relay

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Open has the person's browser open the link, and returns what deletes the file that it takes. The link
// is in a file that only its owner can read, since every user of a machine can read a command's arguments.
func (r *Relay) Open() (forget func(), err error) {
	dir, err := os.MkdirTemp("", "slipway-ui-")
	if err != nil {
		return func() {}, fmt.Errorf("make a folder for the link: %w", err)
	}
	forget = func() { _ = os.RemoveAll(dir) } // The key in it ends with the relay.
	file := filepath.Join(dir, "open.html")
	page := `<!doctype html><title>Slipway</title><meta http-equiv="refresh" content="0; url=` + html.EscapeString(r.Link()) + `">`
	if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
		return forget, fmt.Errorf("write the link: %w", err)
	}
	opener := map[string]string{"darwin": "open", "windows": "explorer"}[runtime.GOOS]
	cmd := exec.Command(cmp.Or(os.Getenv("BROWSER"), opener, "xdg-open"), file) //nolint:noctx // The browser outlives the command.
	if err := cmd.Start(); err != nil {
		return forget, fmt.Errorf("start a browser: %w", err)
	}
	go func() { _ = cmd.Wait() }() // The person sees whether it has opened.
	return forget, nil
}
