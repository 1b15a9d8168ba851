package charts

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

const password = "open-sesame"

var private = remotes.Options{TLS: true, Username: "deploy", Password: password}

type fixture struct {
	*testing.T
	repo     *remotes.ChartRepo
	registry *remotes.Registry
	git      *remotes.Git
	creds    credential.Set
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, repo: remotes.StartChartRepo(private), registry: remotes.StartRegistry(private), git: remotes.StartGit(private)}
	t.Cleanup(f.repo.Close)
	t.Cleanup(f.registry.Close)
	t.Cleanup(f.git.Close)
	f.creds = credential.Set{f.repo.Credential(), f.registry.Credential(), f.git.Credential(), f.git.SSHCredential()}
	return f
}

func (f *fixture) resolver() *Resolver {
	cache := git.NewCache(f.TempDir())
	f.Cleanup(cache.Close)
	return NewResolver(cache, "default", f.creds.Lookup)
}

func (f *fixture) fetch(ref Ref) Chart {
	f.Helper()
	require.True(f, IsRemote(ref.Repo, ref.Chart))
	chart, err := f.resolver().Fetch(f.Context(), ref)
	require.NoError(f, err)
	return chart
}

func (f *fixture) refuse(ref Ref, want string) {
	f.Helper()
	_, err := f.resolver().Fetch(f.Context(), ref)
	requireProblem(f.T, err, want)
}

func requireProblem(t *testing.T, err error, text string) {
	t.Helper()
	require.ErrorAs(t, err, new(problem.Problem))
	require.ErrorContains(t, err, text)
	require.NotContains(t, err.Error(), password)
}

func chartYAML(name, version string, dependencies ...string) string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\ndependencies: [%s]\n", name, version, strings.Join(dependencies, ", "))
}

func TestVersions(t *testing.T) {
	f := newFixture(t)
	var oci string
	for _, version := range []string{"1.10.0", "1.2.0", "1.2.3+build.1", "v2.0.0", "3.0.0-rc.1"} {
		f.repo.Add("web", version, remotes.Files{"values.yaml": "v: " + version})
		oci = f.registry.Push("charts/web", version, remotes.Files{"values.yaml": "v: " + version})
	}
	f.registry.Push("charts/web", "20260101", nil)
	for _, ref := range []Ref{{Repo: f.repo.URL, Chart: "web"}, {Repo: f.repo.URL + "/", Chart: "web"}, {Repo: oci}, {Repo: oci, Chart: "ignored"}, {Chart: oci}} {
		for wanted, want := range map[string]string{
			"": "v2.0.0", "1.2.0": "1.2.0", "2.0.0": "v2.0.0", "1.x": "1.10.0", "~1.2": "1.2.3+build.1",
			"1.2.3+build.1": "1.2.3+build.1", ">=1.0.0 <1.2.1": "1.2.0", ">0.0.0-0": "3.0.0-rc.1",
		} {
			ref.Version = wanted
			chart := f.fetch(ref)
			assert.Equal(t, want, chart.Version, ref)
			assert.Equal(t, "v: "+want, string(chart.Files["values.yaml"]), ref)
			latest, err := f.resolver().Latest(t.Context(), ref)
			require.NoError(t, err)
			assert.Equal(t, want, latest, ref)
		}
		ref.Version = "9.9.9"
		f.refuse(ref, `no version matches "9.9.9"; the newest are 3.0.0-rc.1, v2.0.0`)
		ref.Version = "newest"
		f.refuse(ref, "not a version range")
	}
	for _, url := range []string{oci + ":1.2.0", oci + "@" + f.registry.Digest("charts/web", "1.2.0")} {
		assert.Equal(t, "v: 1.2.0", string(f.fetch(Ref{Repo: url}).Files["values.yaml"]))
	}
	f.repo.List("moved", "1.2.0", oci+":1.2.0")
	assert.Equal(t, "v: 1.2.0", string(f.fetch(Ref{Repo: f.repo.URL, Chart: "moved"}).Files["values.yaml"]))
}

func TestAnswersAreRememberedButOutagesAreNot(t *testing.T) {
	f := newFixture(t)
	f.repo.Add("web", "1.0.0", nil)
	oci := f.registry.Push("web", "1.0.0", nil)
	refs, r := []Ref{{Repo: f.repo.URL, Chart: "web"}, {Repo: oci}}, f.resolver()
	setDown := func(down bool) {
		f.repo.SetDown(down)
		f.registry.SetDown(down)
	}

	setDown(true)
	for _, ref := range refs {
		_, err := r.Fetch(t.Context(), ref)
		require.ErrorContains(t, err, "503")
		require.NotErrorAs(t, err, new(problem.Problem))
	}
	for _, down := range []bool{false, true} {
		setDown(down)
		for _, ref := range refs {
			chart, err := r.Fetch(t.Context(), ref)
			require.NoError(t, err)
			assert.Equal(t, []string{"Chart.yaml"}, chart.Files.Paths())
			clear(chart.Files)
		}
	}
}

func TestPermanentFaults(t *testing.T) {
	f := newFixture(t)
	oci := f.registry.Push("web", "1.0.0", nil)
	archive := f.repo.Add("web", "1.0.0", nil)
	f.repo.List("local", "1.0.0", "file:///etc/passwd")
	f.repo.Put("page/index.yaml", []byte("<html>"+password))
	for want, ref := range map[string]Ref{
		"no such chart;":          {Repo: f.repo.URL, Chart: "api"},
		"no chart is named":       {Repo: f.repo.URL},
		"index.yaml: not found":   {Repo: f.repo.URL + "/nope?token=" + password, Chart: "web"},
		"not the index":           {Repo: f.repo.URL + "/page", Chart: "web"},
		"not an HTTP(S) or OCI":   {Repo: f.repo.URL, Chart: "local"},
		"ends with the chart's":   {Repo: oci + "-not"},
		"not an OCI reference":    {Repo: strings.Replace(oci, "//", "//me:"+password+"@", 1)},
		"give only one":           {Repo: oci + ":1.0.0", Version: "2.0.0"},
		"not a tar":               {Chart: f.repo.URL + "/index.yaml"},
		"not the one in the URL":  {Chart: archive + "?checksum=sha256:" + strings.Repeat("0", 64)},
		"checksum is not underst": {Chart: archive + "?checksum=file:/etc/passwd"},
		"URL of a Git remote":     {Chart: "git::file:///srv/repo"},
	} {
		f.refuse(ref, want)
	}
	for _, ref := range []Ref{{Chart: "file:///etc"}, {Chart: "s3::https://b/c"}, {Repo: "/etc", Chart: "x"}, {Repo: "file:///etc", Chart: "x"}} {
		assert.True(t, IsRemote(ref.Repo, ref.Chart))
		f.refuse(ref, "not a place that charts are fetched from")
	}
	for _, chart := range []string{"", ".", "./chart", "charts/web", "../web", "web-1.0.0.tgz"} {
		assert.False(t, IsRemote("", chart), chart)
	}
	f.repo.SetPassword("new")
	f.registry.SetPassword("new")
	f.refuse(Ref{Repo: f.repo.URL, Chart: "web"}, "access was refused")
	f.refuse(Ref{Repo: oci}, "access was refused")
}

func TestCredentialStaysWithItsRepository(t *testing.T) {
	f := newFixture(t)
	other := remotes.StartChartRepo(remotes.Options{})
	defer other.Close()
	f.repo.List("web", "1.0.0", other.Add("web", "1.0.0", nil))
	f.fetch(Ref{Repo: f.repo.URL, Chart: "web"})
	f.fetch(Ref{Repo: strings.Replace(f.repo.URL, "//", "//deploy:"+password+"@", 1), Chart: "web"})
	sent := remotes.Request{Method: "GET", Path: "/archives/web-1.0.0.tgz"}
	assert.Equal(t, []remotes.Request{sent, sent}, other.Requests())
}

func TestAUsersTokenLogsInToARegistry(t *testing.T) {
	f := newFixture(t)
	f.creds[1].Password, f.creds[1].Token = "", password
	assert.Equal(t, "1.0.0", f.fetch(Ref{Repo: f.registry.Push("web", "1.0.0", nil)}).Version)
}

func TestAnIdentityTokenInHelmsConfigLogsInToARegistry(t *testing.T) {
	f := newFixture(t)
	url := f.registry.Push("web", "1.0.0", nil)
	config := t.TempDir() + "/config.json"
	host := strings.TrimPrefix(f.registry.Credential().URL, "oci://")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `{"auths": {%q: {"identitytoken": %q}}}`, host, password), 0o600))
	t.Setenv("HELM_REGISTRY_CONFIG", config)
	local := credential.Local().For(t.Context(), url)
	local.CABundle = f.registry.CABundle
	f.creds = credential.Set{local}
	assert.Equal(t, "1.0.0", f.fetch(Ref{Repo: url}).Version)
}

func TestAChartIsAskedForAndReadAsByHelm(t *testing.T) {
	f := newFixture(t)
	assets := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "application/gzip,application/octet-stream", r.Header.Get("Accept"))
		_, _ = w.Write(remotes.PackChart("web", "1.0.0", remotes.Files{"files/a.conf": "\ufeffa"}))
	}))
	defer assets.Close()
	f.repo.List("web", "1.0.0", assets.URL+"/1")
	assert.Equal(t, "a", string(f.fetch(Ref{Repo: f.repo.URL, Chart: "web"}).Files["files/a.conf"]))
}

func TestPlainHTTPRegistry(t *testing.T) {
	f := newFixture(t)
	plain := remotes.StartRegistry(remotes.Options{})
	defer plain.Close()
	ref := Ref{Repo: plain.Push("web", "1.0.0", nil)}
	f.refuse(ref, "plainHTTP")
	f.creds = credential.Set{plain.Credential()}
	assert.Equal(t, "1.0.0", f.fetch(ref).Version)
}

func archives(t testing.TB) map[string][]byte {
	chart := fstest.MapFS{"Chart.yaml": {Data: []byte(chartYAML("web", "1.0.0"))}}
	var tarred, zipped bytes.Buffer
	tw, zw := tar.NewWriter(&tarred), zip.NewWriter(&zipped)
	for _, err := range []error{tw.AddFS(chart), tw.Close(), zw.AddFS(chart), zw.Close()} {
		require.NoError(t, err)
	}
	zstdWriter, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	all := map[string][]byte{
		"tgz": remotes.PackChart("web", "1.0.0", nil), "tar": tarred.Bytes(), "zip": zipped.Bytes(),
		"tar.zst": zstdWriter.EncodeAll(tarred.Bytes(), nil),
	}
	for _, format := range []string{"tar.bz2", "tar.xz"} {
		all[format], err = os.ReadFile("testdata/web." + format)
		require.NoError(t, err)
	}
	return all
}

func TestArchiveURLs(t *testing.T) {
	f := newFixture(t)
	for format, data := range archives(t) {
		url := f.repo.Put("download", data)
		for _, query := range []string{"", fmt.Sprintf("?archive=%s&checksum=sha256%%3A%X", format, sha256.Sum256(data)), fmt.Sprintf("?checksum=%x", md5.Sum(data))} {
			assert.Equal(t, "1.0.0", f.fetch(Ref{Chart: url + query}).Version, format)
		}
		f.refuse(Ref{Chart: f.repo.Put("cut", data[:len(data)/4+1])}, "archive")
	}
	url := f.repo.Put("nested", remotes.PackChart("outer", "1.0.0", remotes.Files{"more/inner/Chart.yaml": chartYAML("inner", "2.0.0")}))
	for _, address := range []string{url + "//outer/more/inner", url + "//outer/more?archive=tgz", "https::" + url + "//outer/more/inner/"} {
		assert.Equal(t, "2.0.0", f.fetch(Ref{Chart: address}).Version, address)
	}
	f.refuse(Ref{Chart: url + "//../x"}, "exactly one chart")
	joined, err := joinURL("https://h/charts///", "index.yaml")
	require.NoError(t, err)
	assert.Equal(t, "https://h/charts/index.yaml", joined)

	rest, _ := cutArchiveQuery("https://h/a?z=%2f&checksum=1&a=1")
	assert.Equal(t, "https://h/a?z=%2f&a=1", rest)
}

func TestGitCharts(t *testing.T) {
	f := newFixture(t)
	repo := f.git.Repo("charts")
	repo.Commit("One", remotes.Files{
		"charts/web/Chart.yaml":    chartYAML("web", "1.0.0", "{name: common, version: 1.x, repository: 'file://../common'}"),
		"charts/common/Chart.yaml": chartYAML("common", "1.1.0"),
		"charts/bad/Chart.yaml":    chartYAML("bad", "1.0.0", "{name: x, version: 1.x, repository: 'file://../../../x'}"),
	})
	repo.Tag("v1")
	repo.Commit("Two", remotes.Files{"charts/web/Chart.yaml": chartYAML("web", "2.0.0")})
	repo.Symlink("charts/common/passwd", "/etc/passwd")

	chart := f.fetch(Ref{Chart: "git::" + repo.URL + "//charts/web?ref=v1&depth=1"})
	assert.Equal(t, []string{"common-1.1.0"}, subcharts(t, chart.Files))
	assert.Equal(t, "2.0.0", f.fetch(Ref{Chart: repo.SSHURL + "//charts/web"}).Version)
	for dir, want := range map[string]string{"": "no Chart.yaml", "//nope": "no Chart.yaml", "//../x": "outside", "//charts/common": "points outside", "//charts/bad": `dependency "x"`} {
		f.refuse(Ref{Chart: "git::" + repo.URL + dir}, want)
	}

	single := f.git.Repo("single")
	single.Commit("One", remotes.Files{"README.md": "", "chart/Chart.yaml": chartYAML("web", "3.0.0")})
	assert.Equal(t, "3.0.0", f.fetch(Ref{Chart: "git::" + single.URL}).Version)

	key := base64.StdEncoding.EncodeToString([]byte(f.creds[3].SSHKey))
	f.creds[2].Password, f.creds[3].SSHKey = "", ""
	f.fetch(Ref{Chart: "ssh::" + repo.SSHURL + "//charts/web?sshkey=" + key})
	withPassword := "git::" + strings.Replace(repo.URL, "//", "//deploy:"+password+"@", 1)
	f.fetch(Ref{Chart: withPassword + "//charts/web"})
	f.refuse(Ref{Chart: withPassword + "//charts/web?ref=nope"}, "no branch or tag")
	_, err := f.resolver().Fetch(t.Context(), Ref{Chart: repo.SSHURL + "?ref=nope&sshkey=" + key})
	requireProblem(t, err, "no branch or tag")
	assert.NotContains(t, err.Error(), key[:16])
}

func TestGitChartURLs(t *testing.T) {
	for address, want := range map[string]gitChart{
		"github.com/o/r":                     {url: "https://github.com/o/r.git", dir: "."},
		"github.com/o/r/charts/web?ref=a+b":  {url: "https://github.com/o/r.git", dir: "charts/web", ref: "a+b"},
		"bitbucket.org/o/r.git//web":         {url: "https://bitbucket.org/o/r.git", dir: "web"},
		"gitlab.com/group/sub/r//web/":       {url: "https://gitlab.com/group/sub/r.git", dir: "web"},
		"git@example.com:o/r.git//web?ref=x": {url: "git@example.com:o/r.git", dir: "web", ref: "x"},
		"git::git@example.com:o/r":           {url: "git@example.com:o/r", dir: "."},
		"git://example.com/r":                {url: "git://example.com/r", dir: "."},
	} {
		assert.True(t, IsRemote("", address))
		got, err := parseGitChart(address)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func FuzzParsers(f *testing.F) {
	for _, data := range archives(f) {
		f.Add(data)
	}
	f.Add([]byte("git::https://me:pw@h/r.git//dir?ref=x&sshkey=YQ=="))
	f.Add([]byte("entries: {web: [{version: 1.10, urls: [a]}, null]}"))
	f.Add([]byte(chartYAML("a", "1", "{name: b}", "null")))
	f.Fuzz(func(t *testing.T, data []byte) {
		g, gitErr := parseGitChart(string(data))
		require.True(t, gitErr != nil || fs.ValidPath(g.dir))
		_, archiveErr := Unpack(data)
		_, indexErr := parseIndex(data)
		_, metadataErr := readMetadata(map[string][]byte{chartFile: data, "Chart.lock": data})
		for _, err := range []error{gitErr, archiveErr, indexErr, metadataErr, verify(nil, string(data))} {
			if err != nil {
				require.ErrorAs(t, err, new(problem.Problem))
			}
		}
	})
}
