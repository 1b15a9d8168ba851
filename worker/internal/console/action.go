package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

// action is something that a person can do. A GET of its address says what it would do, and a POST does it.
type action struct {
	// label is its button's, and done what is said afterwards.
	label, done string
	// route is the one that it calls. The hub is asked beforehand whether it would refuse that.
	route  api.Route
	danger bool
	// inputs are what a person can fill in, as well as a reason. All other fields of its form say what it acts on.
	inputs []input
	// command returns the arguments with which the CLI does the same, without the reason.
	command func(form) []string
	// ask returns the question, and back where a person who declines goes.
	ask  func(*visit, form) (question, error)
	back func(*visit, form) string
	// run returns the page that tells of the result, if that is not back.
	run func(*visit, form) (page, error)
}

// actions are by their names in addresses.
var actions = func() map[string]action {
	all := map[string]action{}
	for _, some := range []map[string]action{rolloutActions, sourceActions, clusterActions} {
		maps.Copy(all, some)
	}
	return all
}()

// form is an action's fields.
type form struct{ url.Values }

func (f form) source() string  { return f.Get("source") }
func (f form) cluster() string { return f.Get("cluster") }
func (f form) reason() string  { return strings.TrimSpace(f.Get("reason")) }
func (f form) rollout() string { return f.source() + "/" + f.Get("number") }

// list returns a field's words, which commas may part.
func (f form) list(name string) []string {
	return strings.Fields(strings.ReplaceAll(f.Get(name), ",", " "))
}

// flags returns the CLI's flags for those of some fields that are filled in.
func (f form) flags(names ...string) []string {
	var flags []string
	for _, name := range names {
		if value := strings.TrimSpace(f.Get(name)); value != "" {
			flags = append(flags, "--"+name, value)
		}
	}
	return flags
}

// tickFlag returns the CLI's flag for a box, if that is ticked.
func (f form) tickFlag(name string) []string {
	if f.Get(name) == "" {
		return nil
	}
	return []string{"--" + name}
}

// listFlags is flags for fields that are lists.
func (f form) listFlags(names ...string) []string {
	var flags []string
	for _, name := range names {
		if list := f.list(name); len(list) > 0 {
			flags = append(flags, "--"+name, strings.Join(list, ","))
		}
	}
	return flags
}

// input is a field that a person fills in.
type input struct {
	Name, Label, Hint string
	Required, Tick    bool
}

// allInputs adds the reason that every action takes, unless the action has its own.
func (a action) allInputs() []input {
	if slices.ContainsFunc(a.inputs, func(in input) bool { return in.Name == "reason" }) {
		return a.inputs
	}
	return append(slices.Clip(a.inputs), input{Name: "reason", Label: "Reason", Hint: "For the audit log"})
}

// question is what a person is asked before an action.
type question struct {
	Title string
	// Effects are sentences.
	Effects []string
	// Rollout, Spread, Releases and Claims show what it acts on, as far as they are set.
	Rollout  *api.Rollout
	Spread   *api.SourceSpread
	Releases []api.ReleaseStatus
	Claims   []api.Claim
}

// button leads to an action.
type button struct {
	Label, URL string
	Danger     bool
	// Why says why the hub would refuse it.
	Why     string
	Command string
}

// Labelled returns the button with another label.
func (b button) Labelled(label string) button {
	b.Label = label
	return b
}

// Action returns the button of an action on what some names and values say.
func (v *visit) Action(name string, pairs ...any) button {
	return v.button(name, form{values(pairs...)})
}

func (v *visit) button(name string, f form) button {
	a := actions[name]
	about := values("source", f.source())
	if strings.Contains(string(a.route), "{number}") {
		changed(about, "rollout", f.Get("number"), "narrowed", words.When(f.narrowed(), "true"))
	}
	return button{
		Label: a.label, URL: withQuery(v.At("do/"+name), f.Values), Danger: a.danger,
		Why: v.refusalsOf(about)[a.route], Command: v.Command(slices.Concat(a.command(f), f.flags("reason"))...),
	}
}

// refusalsOf returns what the hub would refuse the visitor. Failing that it returns nothing: the hub still decides each action.
func (v *visit) refusalsOf(query url.Values) api.Refusals {
	key := query.Encode()
	if _, asked := v.refusals[key]; !asked {
		v.refusals[key], _ = get[api.Refusals](v, api.GetRefusals, query)
	}
	return v.refusals[key]
}

// Command returns a CLI command for the visitor's workspace.
func (v *visit) Command(arguments ...string) string {
	if v.Workspace != defaultWorkspace {
		arguments = append(arguments, "--workspace", v.Workspace)
	}
	return words.Command(arguments...)
}

// Done says what the action that led to the page has done. An address can choose only among these sentences.
func (v *visit) Done() string { return actions[v.Query("done")].done }

type questionPage struct {
	question
	button
	Post, Back string
	Inputs     []input
	// Form has the inputs' values, and Hidden the other fields.
	Form, Hidden url.Values
	// Error says why the last attempt was refused.
	Error string
}

func ask(v *visit) (page, error) {
	return questionFor(v, form{v.request.URL.Query()}, "")
}

func questionFor(v *visit, f form, failure string) (page, error) {
	name := v.request.PathValue("action")
	a, known := actions[name]
	if !known {
		return missing(v)
	}
	q, err := a.ask(v, f)
	if err != nil {
		return page{}, err
	}
	body := questionPage{
		question: q, button: v.button(name, f), Post: v.At("do/" + name), Back: a.back(v, f),
		Inputs: a.allInputs(), Form: f.Values, Hidden: maps.Clone(f.Values), Error: failure,
	}
	for _, in := range body.Inputs {
		body.Hidden.Del(in.Name)
	}
	return page{template: "question", Title: q.Title, Live: failure == "", Body: body}, nil
}

func act(v *visit) (page, error) {
	name := v.request.PathValue("action")
	a, known := actions[name]
	if !known {
		return missing(v)
	}
	if err := v.request.ParseForm(); err != nil {
		return page{}, refuse(http.StatusBadRequest, "the form is too large, or was cut short")
	}
	f := form{v.request.PostForm}
	v.reason = f.reason()
	result, err := a.run(v, f)
	if transport.StatusOf(err) == http.StatusUnauthorized {
		return page{}, err
	}
	if err != nil {
		status, why := v.explain(err)
		again, err := questionFor(v, f, why)
		again.status = status
		return again, err
	}
	if result.template == "" {
		to, _ := url.Parse(cmp.Or(result.redirect, a.back(v, f))) // The console made it.
		result.redirect = withQuery(to.EscapedPath(), changed(to.Query(), "done", name))
	}
	return result, nil
}

// send runs an action that leads back to where it began.
func send(v *visit, route api.Route, body any, path ...any) (page, error) {
	_, err := post[json.RawMessage](v, route, body, path...)
	return page{}, err
}

// begin runs an action that starts a rollout, and leads to that.
func begin(v *visit, route api.Route, body any, path ...any) (page, error) {
	r, err := post[api.Rollout](v, route, body, path...)
	return page{redirect: v.Rollout(r.Source, r.Number)}, err
}
