package main

import (
	"context"
	"fmt"
	"strconv"

	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const (
	floorName = "floor"
	// floorConcurrency is for each cluster.
	floorConcurrency = 16
)

// floor makes only the writes that a release of the minimal chart needs: three
// for an install, and four for an upgrade. It reads nothing, speaks protobuf on
// open connections, and has every record compressed before the clock starts.
//
// Its labels say "floor" where Helm's say "helm", or it would pay for the agents' watches.
type floor struct {
	// deployed has each release's newest record, as the API server answered it.
	deployed map[placement]*corev1.Secret
}

type placement struct {
	member *member
	bundle string
}

// writes are those of one revision.
type writes struct {
	record, previous *corev1.Secret
	object           *corev1.ConfigMap
	// finished and superseded are the records' contents in the end.
	finished, superseded []byte
}

func newFloor() floor { return floor{deployed: map[placement]*corev1.Secret{}} }

func (floor) name() string { return floorName }

func (f floor) prepare(ctx context.Context, j job) (func(context.Context) error, error) {
	clients, all := map[*member]typedcorev1.CoreV1Interface{}, map[*member][]*writes{}
	for _, m := range j.members {
		config := rest.CopyConfig(m.users[floorName].Config)
		config.ContentType = runtime.ContentTypeProtobuf
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		clients[m] = client.CoreV1()
		if _, err := clients[m].Namespaces().Get(ctx, floorName, metav1.GetOptions{}); err != nil {
			return nil, err
		}
		for _, bundle := range j.changed {
			w, err := writesOf(j, placement{m, bundle}, f.deployed[placement{m, bundle}])
			if err != nil {
				return nil, err
			}
			all[m], f.deployed[placement{m, bundle}] = append(all[m], w), w.record
		}
	}
	return func(ctx context.Context) error {
		return inParallel(ctx, len(j.members), j.members, func(ctx context.Context, m *member) error {
			return inParallel(ctx, floorConcurrency, all[m], func(ctx context.Context, w *writes) error { return w.send(ctx, clients[m]) })
		})
	}, nil
}

func (f floor) remove(ctx context.Context, j job) error {
	clear(f.deployed)
	return deleteAll(ctx, j, floorName)
}

func (floor) check(ctx context.Context, j job) error { return check(ctx, j, floorName) }

func (w *writes) send(ctx context.Context, core typedcorev1.CoreV1Interface) error {
	secrets, objects := core.Secrets(floorName), core.ConfigMaps(floorName)
	finish := func(record *corev1.Secret, status release.Status, data []byte) error {
		record.Labels["status"], record.Data[recordKey], record.ManagedFields = status.String(), data, nil
		answer, err := secrets.Update(ctx, record, metav1.UpdateOptions{})
		if err == nil {
			*record = *answer
		}
		return err
	}
	created, err := secrets.Create(ctx, w.record, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	*w.record = *created
	if w.previous == nil {
		_, err = objects.Create(ctx, w.object, metav1.CreateOptions{})
	} else if _, err = objects.Update(ctx, w.object, metav1.UpdateOptions{}); err == nil {
		err = finish(w.previous, release.StatusSuperseded, w.superseded)
	}
	if err != nil {
		return err
	}
	return finish(w.record, release.StatusDeployed, w.finished)
}

func writesOf(j job, at placement, previous *corev1.Secret) (*writes, error) {
	message, revision := j.message(at.bundle, at.member.name), j.revisions[at.bundle]
	w := &writes{previous: previous, object: &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:        at.bundle,
			Labels:      map[string]string{"app.kubernetes.io/managed-by": floorName},
			Annotations: map[string]string{"meta.helm.sh/release-name": at.bundle, "meta.helm.sh/release-namespace": floorName},
		},
		Data: map[string]string{"message": message},
	}}
	files, err := j.chartOf(at.bundle)
	if err != nil {
		return nil, err
	}
	manifest, err := yaml.Marshal(w.object)
	if err != nil {
		return nil, err
	}
	const template = "templates/configmap.yaml"
	r := &release.Release{
		Name: at.bundle, Namespace: floorName, Version: revision, Config: map[string]any{"message": message}, Manifest: string(manifest),
		Info: &release.Info{FirstDeployed: helmtime.Now(), LastDeployed: helmtime.Now()},
		Chart: &helmchart.Chart{
			Metadata:  &helmchart.Metadata{APIVersion: helmchart.APIVersionV2, Name: at.bundle, Version: "1.0.0"},
			Templates: []*helmchart.File{{Name: template, Data: []byte(files[template])}},
		},
	}
	status := release.StatusPendingInstall
	if previous != nil {
		status = release.StatusPendingUpgrade
		old, err := decodeRecord(previous)
		if err != nil {
			return nil, err
		}
		if w.superseded, err = encodeRecord(old, release.StatusSuperseded); err != nil {
			return nil, err
		}
	}
	pending, err := encodeRecord(r, status)
	if err != nil {
		return nil, err
	}
	w.record = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("sh.helm.release.v1.%s.v%d", at.bundle, revision),
			Labels: map[string]string{"owner": floorName, "name": at.bundle, "version": strconv.Itoa(revision), "status": status.String()},
		},
		Type: recordType,
		Data: map[string][]byte{recordKey: pending},
	}
	w.finished, err = encodeRecord(r, release.StatusDeployed)
	return w, err
}
