package console

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

//go:embed templates static
var files embed.FS

// page is what a handler has to show.
type page struct {
	// redirect, if it is set, is all of it.
	redirect string
	template string
	status   int

	Title string
	// Section is the part of the navigation that it belongs to.
	Section string
	// Live means that the script keeps it current.
	Live bool
	Body any
}

// frame is what a template is given. A template that is a part of a page has its own data in It.
type frame struct {
	*visit
	page
	It any
}

// With returns the frame for a part.
func (f frame) With(it any) frame {
	f.It = it
	return f
}

// templates has each page with the layout and the parts, by the name of its file.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	names, _ := fs.Glob(files, "templates/*.html") // The pattern is valid.
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// send renders all of a page before it writes any, so that none arrives cut short.
func (v *visit) send(p page) {
	if p.redirect != "" {
		http.Redirect(v.writer, v.request, p.redirect, http.StatusSeeOther)
		return
	}
	var rendered strings.Builder
	if err := templates()[p.template].Execute(&rendered, frame{visit: v, page: p}); err != nil {
		status, message := v.explain(err)
		http.Error(v.writer, message, status)
		return
	}
	body := []byte(words.Clean(rendered.String()))
	v.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	if cmp.Or(p.status, http.StatusOK) == http.StatusOK && v.request.Method != http.MethodPost {
		serve(v.writer, v.request, "", body)
		return
	}
	v.writer.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = v.writer.Write(body) // The visitor has gone.
}

// serve answers 304 to a browser that has the same already.
func serve(w http.ResponseWriter, r *http.Request, name string, body []byte) {
	w.Header().Set("ETag", `W/"`+digest.Of(body).Short()+`"`)
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(body))
}

// explain returns what a visitor is told of an error. One that is not the API's refusal is only logged.
func (v *visit) explain(err error) (status int, message string) {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.Status, refusal.Message
	}
	v.console.Log.Error("A page failed", zap.String("route", v.request.Pattern), zap.Error(err))
	return http.StatusInternalServerError, "the console could not make this page: the hub's log says why"
}

// staticVersion changes with any static file, so that a browser may keep each for good.
var staticVersion = sync.OnceValue(func() string {
	names, _ := fs.Glob(files, "static/*") // The pattern is valid.
	var all []byte
	for _, name := range names {
		data, _ := files.ReadFile(name) // It is embedded.
		all = append(all, data...)
	}
	return digest.Of(all).Short()
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	data, err := files.ReadFile("static/" + r.PathValue("file"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	if r.URL.Query().Get("v") == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	serve(w, r, r.PathValue("file"), data)
}
