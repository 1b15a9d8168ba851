package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Change is one setting that differs between two specs. It holds no secret and no chart's values.
type Change struct {
	// Setting is its path, such as rollout.waves[production].approval.
	Setting string
	// From and To are empty where the setting is not given.
	From, To string
	// Loses means that it drops a safeguard, or points the source at other content. A person must agree to that.
	Loses bool
}

// Changes returns the settings that differ, in order.
func Changes(from, to Spec) []Change {
	before, after := settingsOf(from), settingsOf(to)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	var changes []Change
	for _, name := range slices.Compact(names) {
		was, is := before[name], after[name]
		if was.value == is.value {
			continue
		}
		loses := was.guard == keepEqual || (was.guard == keepSet && is.value == "")
		if was.approvers != nil {
			loses = !is.approvers.Meets(was.approvers)
		}
		changes = append(changes, Change{Setting: name, From: was.shown, To: is.shown, Loses: loses})
	}
	return changes
}

// Shown returns what may be shown of each setting that is given, by its path.
func (s Spec) Shown() map[string]string {
	shown := map[string]string{}
	for name, setting := range settingsOf(s) {
		shown[name] = setting.shown
	}
	return shown
}

// setting is one that is given.
type setting struct {
	// value is compared, and shown is what may be shown of it.
	value, shown string
	guard        guard
	// approvers, if the setting is a wave's, may be made stricter unasked.
	approvers *Approvers
}

// guard says which changes of a setting a person must agree to.
type guard int

const (
	unguarded guard = iota
	// keepSet means dropping it, and keepEqual any change.
	keepSet
	keepEqual
)

// maxShown cuts what is shown of a setting.
const maxShown = 200

type settings map[string]setting

func settingsOf(s Spec) settings {
	all := settings{}
	origin, shown := s.origin()
	all["from"] = setting{value: origin, shown: shown, guard: keepEqual}
	all.addHidden("chart", s.Chart, "(its settings)", unguarded)
	all.addHidden("caBundle", s.CABundle, "(certificates)", unguarded)
	all.addFields("", struct {
		ServiceAccount string `json:"serviceAccount,omitempty"`
	}{s.ServiceAccount}, keepEqual)
	all.addPolicy(s.Rollout)
	if s.From != nil {
		all.addFields("from.", struct {
			Auto bool `json:"auto,omitempty"`
		}{s.From.Auto}, unguarded)
		all.addFields("from.", struct {
			Soak duration.Duration `json:"soak,omitempty"`
		}{s.From.Soak}, keepSet)
		s.From = nil
	}
	for _, image := range s.Images {
		// Without it, a raw or Kustomize bundle goes back to the tag in its files.
		all.add("images["+image.Name+"]", image.Ref(), keepSet)
	}
	for _, workspace := range s.Manages {
		all.add("manages["+workspace+"]", "managed", keepSet)
	}
	for _, rule := range s.HealthCheckExprs {
		all.add("healthCheckExprs["+rule.GroupKind().String()+"]", encoded(rule), keepSet)
	}
	if s.KeepResources {
		all.add("keepResources", "true", keepSet)
	}

	s.Images, s.Manages, s.HealthCheckExprs, s.KeepResources = nil, nil, nil, false
	s.Repo, s.Upload, s.Folder, s.Chart, s.CABundle, s.ServiceAccount, s.Rollout = "", "", "", nil, nil, "", Rollout{}
	all.addFields("", s, unguarded)
	return all
}

// origin names where a source's bundles come from, alike for the spellings of one repository.
func (s Spec) origin() (value, shown string) {
	chart, _ := s.ChartRef()
	switch {
	case s.Repo != "":
		return RepoName(s.Repo), credential.Redact(s.Repo)
	case s.From != nil:
		return "source " + s.From.Source, "the source " + s.From.Source
	case s.Upload != "":
		return "upload", "an uploaded folder"
	default:
		shown = strings.TrimSpace(credential.Redact(chart.Repo) + " " + credential.Redact(chart.Chart))
		return shown, shown
	}
}

// RepoName is such as github.com/acme/shop, whether the URL is HTTPS or SSH.
func RepoName(url string) string {
	u, err := credential.ParseURL(url)
	if err != nil {
		return credential.Redact(url)
	}
	return strings.ToLower(u.Hostname()) + "/" + strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
}

func (all settings) addPolicy(p Rollout) {
	for _, wave := range p.Waves {
		prefix := "rollout.waves[" + wave.Name + "]"
		all[prefix] = setting{value: wave.Name, shown: "a wave", guard: keepSet}
		for _, c := range wave.Checks {
			all.addHidden(all.free(prefix+".checks", cmp.Or(c.Name, "unnamed")), c, "a check", keepSet)
		}
		// Without this one, fewer clusters may fail.
		all.addFields(prefix+".", struct {
			MaxFailed any `json:"maxFailed,omitempty"`
		}{wave.MaxFailed}, unguarded)
		if !wave.Approvers.IsZero() {
			text := wave.Approvers.String()
			all[prefix+".approvers"] = setting{value: text, shown: fmt.Sprintf("%.*s", maxShown, text), approvers: new(wave.Approvers)}
		}
		wave.Approval = wave.Asks() != nil
		wave.Name, wave.Checks, wave.MaxFailed, wave.Approvers = "", nil, nil, Approvers{}
		all.addFields(prefix+".", wave, keepSet)
	}
	if len(p.Waves) > 1 {
		var order []string
		for _, wave := range p.Waves {
			order = append(order, wave.Name)
		}
		all.addHidden("rollout.waves", order, strings.Join(order, ", "), unguarded)
	}
	for _, receiver := range p.Notify {
		all.addHidden(all.free("rollout.notify", receiver.Credential()), receiver, receiver.String(), keepSet)
	}
	for i, freeze := range p.Freezes {
		all.add(fmt.Sprintf("rollout.freezes[%d]", i), encoded(freeze), keepSet)
	}
	for _, bundle := range p.UndoExempt {
		all.add("rollout.undoExempt["+bundle+"]", "exempt", keepSet)
	}
	all.addFields("rollout.removals.", p.Removals, keepSet)
	all.add("rollout.onNewRevision", string(p.OnNewRevision), unguarded)
	p.Waves, p.Notify, p.Freezes, p.UndoExempt, p.Removals, p.OnNewRevision = nil, nil, nil, nil, RemovalLimits{}, ""
	all.addFields("rollout.", p, keepSet)
}

// free names an entry of a list by its key, so that it is the same entry when others come or go.
func (all settings) free(list, key string) string {
	name := list + "[" + key + "]"
	for n := 2; all[name].value != ""; n++ {
		name = fmt.Sprintf("%s[%s, %d]", list, key, n)
	}
	return name
}

// addFields adds each field of a struct as a setting.
func (all settings) addFields(prefix string, value any, g guard) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(encoded(value)), &fields) // A struct is encoded as an object.
	for name, raw := range fields {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // A string is shown without its quotes, and anything else as it is.
		if string(raw) != "null" {
			all.add(prefix+name, text, g)
		}
	}
}

func (all settings) add(name, value string, g guard) {
	if value != "" {
		all[name] = setting{value: value, shown: fmt.Sprintf("%.*s", maxShown, value), guard: g}
	}
}

// addHidden adds a setting that may hold a secret, such as a URL with a token.
func (all settings) addHidden(name string, value any, shown string, g guard) {
	if text := encoded(value); text != "null" {
		all[name] = setting{value: text, shown: shown, guard: g}
	}
}

func encoded(value any) string {
	data, _ := json.Marshal(value) // Settings come from JSON.
	return string(data)
}

// Credentials returns the credentials that the settings name, by field.
func (s Spec) Credentials() map[string]string {
	named := map[string]string{"clientSecretName": s.ClientSecretName, "helmSecretName": s.HelmSecretName, "webhookSecret": s.WebhookSecret}
	for i, receiver := range s.Rollout.Notify {
		named[fmt.Sprintf("rollout.notify[%d]", i)] = receiver.Credential()
	}
	maps.DeleteFunc(named, func(_, name string) bool { return name == "" })
	return named
}

// Groups returns the cluster groups that the settings name, by field.
func (s Spec) Groups() map[string]string {
	named := map[string]string{}
	for i, t := range s.Targets {
		named[fmt.Sprintf("targets[%d].clusterGroup", i)] = t.ClusterGroup
	}
	for i, wave := range s.Rollout.Waves {
		named[fmt.Sprintf("rollout.waves[%d].clusterGroup", i)] = wave.ClusterGroup
	}
	maps.DeleteFunc(named, func(_, name string) bool { return name == "" })
	return named
}
