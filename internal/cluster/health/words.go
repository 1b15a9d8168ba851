package health

import (
	"regexp"
	"slices"
	"strings"
)

// vocabulary is a set of words or names, in any case.
type vocabulary map[string]bool

func newVocabulary(words string) vocabulary {
	v := vocabulary{}
	for word := range strings.FieldsSeq(strings.ToLower(words)) {
		v[word] = true
	}
	return v
}

func (v vocabulary) has(word string) bool { return v[strings.ToLower(word)] }

// Words, as they come in the types and reasons of conditions, and in phases.
var (
	// faultWords say that something went wrong.
	faultWords = newVocabulary(`abort aborted backoff broken conflict conflicted crash crashed critical degraded denied err error errored errors
		exceeded fail failed failing failure failures fatal faulted forbidden invalid lost misconfigured mismatch pressure rejected stalled
		stuck terminal timedout timeout unable unauthorized unavailable unhealthy unreachable unready unschedulable unsuccessful violations`)
	// illWords say so only as a phase: as part of a condition's type, each is often a mere remark.
	illWords = newVocabulary(`blocked canceled cancelled cannot disconnected down expired missing offline outofsync red rolledback unsupported
		warn warning`)
	// goalWords name what a controller works towards.
	goalWords = newVocabulary(`accepted admitted applied attached available bootstrapped bound complete completed configured connected created
		deployed done established healthy initialized installed launched ok programmed provisioned reachable ready reconciled registered released
		resolved running scheduled started succeeded succeeding success successful sync synced synchronized valid validated verified`)
	// busyWords say that work is under way. So does any word that ends in -ing, but for steadyWords.
	busyWords   = newVocabulary(`init inprogress new progress queued requested submitted unknown wait yellow`)
	steadyWords = newVocabulary(`accepting existing following forwarding leading listening monitoring nothing operating passing receiving
		replicating running serving sleeping streaming succeeding watching working`)
	// changeWords are the work under way that a condition may announce.
	changeWords = newVocabulary(`creating deleting deploying initializing installing issuing pending progressing provisioning reconciling
		restarting starting terminating updating upgrading waiting`)
	negations = newVocabulary(`no non not without`)
)

// Whole types of conditions.
var (
	// summaries speak for a whole object, and are judged anew for each generation.
	summaries = newVocabulary(`Accepted Admitted Available Healthy Programmed Ready Reconciled ResolvedRefs Succeeded Synced`)
	// milestones must be True too, whatever Ready says. They include all that Fleet asks for.
	milestones = newVocabulary(`AbleToScale Active AddonDeploy AgentDeployed BackingNamespaceCreated BootstrapReady Built CertsGenerated
		Completed ConfigOK Created CreatorMadeOwner DefaultNamespaceAssigned DefaultNetworkPolicyCreated DefaultProjectCreated Deployed
		DockerProvisioned Downloaded etcd InfrastructureReady InitialRolesPopulated Initialized Installed LastAsyncOperation NodeHealthy
		NodesCreated PodScheduled Processed Provisioned Refreshed Registered RunCompleted Saved ScalingActive Updated Upgraded`)
	// rancherSteps are milestones in Rancher's API groups. Elsewhere False is their ordinary value.
	rancherSteps = newVocabulary(`Drained Inactive Pending Removed Updating Waiting`)
	// endings say, when True, that the controller has given up.
	endings = newVocabulary(`Failed Stalled`)
)

var wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// phrase is the words of a name such as NotReady, HEALTH_ERR or "Waiting for pods", in lower case.
type phrase []string

func phraseOf(name string) phrase {
	var words phrase
	for _, word := range wordPattern.FindAllString(name, -1) {
		// An abbreviation runs into the next word, as in DNSReady.
		if lower := strings.IndexFunc(word, func(r rune) bool { return r >= 'a' }); lower > 1 {
			words, word = append(words, strings.ToLower(word[:lower-1])), word[lower-1:]
		}
		words = append(words, strings.ToLower(word))
	}
	return strings.Fields(compounds.Replace(" " + strings.Join(words, " ") + " "))
}

// compounds mean as a whole what none of their words does.
var compounds = strings.NewReplacer(" back off ", " backoff ", " timed out ", " timedout ", " rolled back ", " rolledback ", " out of sync ", " outofsync ")

func (p phrase) has(v vocabulary) bool { return slices.ContainsFunc(p, v.has) }

func (p phrase) endsIn(v vocabulary) bool { return len(p) > 0 && v.has(p[len(p)-1]) }

// cutAtNegation parts what a phrase states from what it denies: "Failed: no disk" does not deny the failure.
func (p phrase) cutAtNegation() (stated, denied phrase) {
	at := slices.IndexFunc(p, negations.has)
	if at < 0 {
		return p, nil
	}
	return p[:at], p[at:]
}

// faulty is true of SyncFailed and NotReady, and false of NoErrors and FailureDomainsReady.
func (p phrase) faulty() bool {
	stated, denied := p.cutAtNegation()
	return stated.has(faultWords) && !p.reaches(soundWords) || denied.has(goalWords) && !denied.has(faultWords)
}

// reaches reports whether a phrase ends in one of the words as a fact, and not as the aim of FailedToComplete.
func (p phrase) reaches(v vocabulary) bool {
	return p.endsIn(v) && !p.has(negations) && !p.has(aimWords)
}

// busy is true of Pending and ScalingUp, and false of Running and ProvisioningComplete.
func (p phrase) busy() bool {
	if p.has(negations) || p.reaches(goalWords) && !strings.HasSuffix(p[0], "ing") || p.reaches(doneWords) {
		return false
	}
	return slices.ContainsFunc(p, func(word string) bool {
		return busyWords.has(word) || strings.HasSuffix(word, "ing") && !steadyWords.has(word)
	})
}

var (
	// doneWords end the work that the words before them name.
	doneWords = newVocabulary(`complete completed done finished succeeded successful`)
	// soundWords say that all is well with what the words before them name.
	soundWords = newVocabulary(`available configured free healthy ready`)
	// aimWords come before what is yet to be.
	aimWords = newVocabulary(`for to until`)
)
