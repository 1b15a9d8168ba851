package credential

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"
)

const (
	localName     = "local"
	helperTimeout = 20 * time.Second
)

// plainHost keeps a repository's text out of the commands that an SSH configuration may run.
var plainHost = regexp.MustCompile(`^\w[\w.-]*$`)

// Local finds the user's own credentials where Git, SSH, Helm and Docker keep
// them, and never prompts. It is for commands that run without a hub.
func Local() Lookup {
	var mu sync.Mutex
	found := map[string]Credential{}
	return func(ctx context.Context, raw string) (Credential, bool) {
		u, err := ParseURL(raw)
		if err != nil {
			return Credential{}, false
		}
		// All the requests of one Git fetch are asked for as their repository.
		u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/info/refs"), "/git-upload-pack")
		u.RawQuery = ""
		mu.Lock()
		defer mu.Unlock()
		c, ok := found[u.String()]
		if !ok {
			c = findLocal(ctx, u)
			c.Name, c.URL = localName, u.Scheme+"://"+u.Host
			found[u.String()] = c
		}
		return c, c.connects()
	}
}

func findLocal(ctx context.Context, u *url.URL) Credential {
	switch u.Scheme {
	case "ssh":
		return localSSH(ctx, u)
	case "oci":
		return localRegistry(ctx, u)
	case "http", "https":
		if c, ok := helmRepositories().For(u.String()); ok {
			return c
		}
		c := cmp.Or(netrcLogin(readFile(cmp.Or(os.Getenv("NETRC"), inHome(".netrc"))), u), gitHelperLogin(ctx, u))
		caFile := cmp.Or(os.Getenv("GIT_SSL_CAINFO"), run(ctx, "", "git", "config", "--type=path", "--get-urlmatch", "http.sslCAInfo", u.String()))
		c.CABundle = readFile(caFile)
		return c
	default:
		return Credential{}
	}
}

// netrcLogin passes over the "default" entry, which would go to any host that a repository names.
func netrcLogin(netrc string, u *url.URL) Credential {
	var c Credential
	matches := false
	words := strings.Fields(netrc)
	for i := 0; i+1 < len(words); i++ {
		switch word, value := words[i], words[i+1]; {
		case (word == "machine" || word == "default") && matches:
			return c
		case word == "machine":
			matches = strings.EqualFold(value, u.Hostname())
		case word == "login" && matches:
			c.Username = value
		case word == "password" && matches:
			c.Password = value
		case word != "login" && word != "password":
			continue
		}
		i++
	}
	return c
}

func gitHelperLogin(ctx context.Context, u *url.URL) Credential {
	var c Credential
	for line := range strings.Lines(run(ctx, "url="+u.String()+"\n\n", "git", "-c", "credential.interactive=false", "credential", "fill")) {
		switch key, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "="); key {
		case "username":
			c.Username = value
		case "password":
			c.Password = value
		}
	}
	return c
}

func helmRepositories() Set {
	var file struct {
		Repositories []struct {
			URL, Username, Password, CAFile string
			Insecure                        bool `json:"insecure_skip_tls_verify"`
		}
	}
	// Like every other place here, a file that cannot be read holds no credential.
	_ = yaml.Unmarshal([]byte(readFile(helmConfig("HELM_REPOSITORY_CONFIG", "repositories.yaml"))), &file)
	var set Set
	for _, r := range file.Repositories {
		set = append(set, Credential{URL: r.URL, Username: r.Username, Password: r.Password, CABundle: readFile(r.CAFile), InsecureSkipVerify: r.Insecure})
	}
	return set
}

func localRegistry(ctx context.Context, u *url.URL) Credential {
	for _, file := range []string{
		helmConfig("HELM_REGISTRY_CONFIG", "registry/config.json"),
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), inHome(".docker")), "config.json"),
	} {
		store, err := credentials.NewStore(file, credentials.StoreOptions{})
		if err != nil {
			continue
		}
		if login, err := store.Get(ctx, credentials.ServerAddressFromRegistry(u.Host)); err == nil && login.Password+login.AccessToken+login.RefreshToken != "" {
			return Credential{Username: login.Username, Password: login.Password, Token: login.AccessToken, IdentityToken: login.RefreshToken}
		}
	}
	return Credential{}
}

func helmConfig(variable, name string) string {
	base := inHome(".config")
	switch runtime.GOOS {
	case "darwin":
		base = inHome("Library/Preferences")
	case "windows":
		base = os.Getenv("APPDATA")
	}
	dir := cmp.Or(os.Getenv("HELM_CONFIG_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), base), "helm"))
	return cmp.Or(os.Getenv(variable), filepath.Join(dir, name))
}

// localSSH adds to the usual files those that the user's SSH configuration names for the host.
func localSSH(ctx context.Context, u *url.URL) Credential {
	keyFiles := []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}
	hostFiles := []string{"~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"}
	if config := inHome(".ssh/config"); readFile(config) != "" && plainHost.MatchString(u.Hostname()) {
		for line := range strings.Lines(run(ctx, "", "ssh", "-G", "-F", config, "--", u.Hostname())) {
			switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
			case "identityfile":
				keyFiles = slices.Insert(slices.DeleteFunc(keyFiles, func(f string) bool { return f == value }), 0, value)
			case "userknownhostsfile":
				hostFiles = append(hostFiles, strings.Fields(value)...)
			}
		}
	}
	c := Credential{SSHAgent: os.Getenv("SSH_AUTH_SOCK")}
	for _, file := range keyFiles {
		// A key with a passphrase is left to the agent.
		if key := readFile(file); key != "" {
			if _, err := ssh.ParsePrivateKey([]byte(key)); err == nil {
				c.SSHKey += key + "\n"
			}
		}
	}
	for _, file := range hostFiles {
		// Like ssh, pass over the lines that make no sense.
		for line := range strings.Lines(readFile(file)) {
			if _, _, _, _, _, err := ssh.ParseKnownHosts([]byte(line)); err == nil {
				c.KnownHosts += strings.TrimSpace(line) + "\n"
			}
		}
	}
	return c
}

// LocalAgeKeys returns the user's own age keys, from where SOPS looks for them.
func LocalAgeKeys() []string {
	configDir, _ := os.UserConfigDir()
	return slices.Concat(
		splitAgeKeys(os.Getenv("SOPS_AGE_KEY")),
		splitAgeKeys(readFile(os.Getenv("SOPS_AGE_KEY_FILE"))),
		splitAgeKeys(readFile(filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), configDir), "sops", "age", "keys.txt"))),
	)
}

// run returns a program's output, or nothing if it is missing or fails.
func run(ctx context.Context, input, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(input), time.Second
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(string(out), "\n")
}

// readFile returns nothing for a file that cannot be read.
func readFile(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = inHome(rest)
	}
	data, _ := os.ReadFile(name)
	return string(data)
}

func inHome(name string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		// Never relative, which would trust a file of the repository at hand.
		return os.DevNull
	}
	return filepath.Join(home, name)
}
