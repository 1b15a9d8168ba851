package generate

type object = map[string]any

// kind draws one of the chart's objects. Any two draws can be merged into a valid object.
type kind struct {
	name string
	// always means that every version has it.
	always bool
	draw   func(variant) object
}

var kinds = []kind{
	{"deployment", true, variant.deployment},
	{"gadget", true, variant.gadget},
	{"service", false, variant.service},
	{"configmap", false, variant.configMap},
	{"secret", false, variant.secret},
	{"role", false, variant.role},
	{"cronjob", false, variant.cronJob},
}

func (v variant) has(k kind) bool { return k.always || v.choose(k.name, 4) > 0 }

func (v variant) objects() []object {
	var objects []object
	for _, k := range kinds {
		if v.has(k) {
			objects = append(objects, k.draw(v))
		}
	}
	return objects
}

func (v variant) newObject(apiVersion, kind string) object {
	metadata := object{"name": "app"}
	v.maybe(metadata, kind, "labels", v.texts(kind+" labels", "team", "tier"))
	v.maybe(metadata, kind, "annotations", v.texts(kind+" annotations", "example.com/note", "example.com/owner"))
	return object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}
}

func (v variant) deployment() object {
	labels := v.texts("pod labels", "track")
	labels["app"] = "app"
	spec := object{
		"selector": object{"matchLabels": object{"app": "app"}},
		"template": object{"metadata": object{"labels": labels}, "spec": v.pod("deployment")},
	}
	v.maybe(spec, "deployment", "replicas", 1, 2)
	v.maybe(spec, "deployment", "revisionHistoryLimit", 3, 5)
	v.maybe(spec, "deployment", "strategy", object{}, object{"type": "RollingUpdate", "rollingUpdate": object{"maxSurge": 2}})
	o := v.newObject("apps/v1", "Deployment")
	o["spec"] = spec
	return o
}

func (v variant) pod(topic string) object {
	containers := []any{v.container(topic, "main")}
	if v.choose(topic+" sidecar", 2) == 0 {
		containers = append(containers, v.container(topic, "sidecar"))
	}
	spec := object{"containers": containers}
	v.maybe(spec, topic, "nodeSelector", v.texts(topic+" nodes", "disk", "zone"))
	v.maybe(spec, topic, "tolerations", v.some(topic+" tolerations", object{"key": "spot", "operator": "Exists"}, object{"key": "gpu", "operator": "Exists"}))
	v.maybe(spec, topic, "volumes", v.some(topic+" volumes", object{"name": "cache", "emptyDir": object{}}, object{"name": "config", "configMap": object{"name": "app"}}))
	v.maybe(spec, topic, "securityContext", object{}, object{"runAsUser": 1000}, object{"runAsUser": 2000, "fsGroup": 2000})
	v.maybe(spec, topic, "serviceAccountName", "default")
	return spec
}

func (v variant) container(pod, name string) object {
	topic := pod + " " + name
	var env []any
	for _, variable := range []string{"DEBUG", "MODE", "REGION"} {
		item := object{"name": variable}
		v.maybe(item, topic+variable, "value", "on", "off")
		env = append(env, item)
	}
	c := object{"name": name, "image": name + []string{":1", ":2"}[v.choose(topic+" image", 2)]}
	v.maybe(c, topic, "env", v.some(topic+" env", env...), v.some(topic+" env", env...))
	v.maybe(c, topic, "args", v.some(topic+" args", "--fast", "--quiet"))
	v.maybe(c, topic, "resources", object{}, object{"requests": object{"cpu": "0.1"}}, object{"requests": object{"cpu": "200m", "memory": "64Mi"}})
	if name == "main" {
		v.maybe(c, topic, "ports", v.some(topic+" ports", object{"name": "http", "containerPort": 8080}, object{"name": "dns", "containerPort": 53, "protocol": "UDP"}))
	}
	return c
}

func (v variant) service() object {
	web := object{"name": "http", "port": 80}
	v.maybe(web, "service", "targetPort", 8080, "http")
	spec := object{
		"selector": object{"app": "app"},
		"ports":    append([]any{web}, v.some("service ports", object{"name": "metrics", "port": 9090}, object{"name": "dns", "port": 53, "protocol": "UDP"})...),
	}
	v.maybe(spec, "service", "publishNotReadyAddresses", true, false)
	o := v.newObject("v1", "Service")
	o["spec"] = spec
	return o
}

func (v variant) configMap() object {
	o := v.newObject("v1", "ConfigMap")
	v.maybe(o, "configmap", "data", v.texts("data", "a", "b", "c.conf"), v.texts("data", "a", "d"))
	return o
}

func (v variant) secret() object {
	data := object{}
	v.maybe(data, "secret", "user", "cmVk", "Ymx1ZQ==")
	v.maybe(data, "secret", "token", "cmVk", "Ymx1ZQ==")
	o := v.newObject("v1", "Secret")
	o["data"] = data
	return o
}

func (v variant) role() object {
	rule := func(resource string) object {
		return object{"apiGroups": []any{""}, "resources": []any{resource}, "verbs": append([]any{"get"}, v.some(resource+" verbs", "list", "watch")...)}
	}
	o := v.newObject("rbac.authorization.k8s.io/v1", "Role")
	o["rules"] = v.some("rules", rule("pods"), rule("services"))
	return o
}

func (v variant) cronJob() object {
	pod := v.pod("cronjob")
	pod["restartPolicy"] = "Never"
	spec := object{"schedule": "0 0 29 2 *", "jobTemplate": object{"spec": object{"template": object{"spec": pod}}}}
	v.maybe(spec, "cronjob", "suspend", true, false)
	o := v.newObject("batch/v1", "CronJob")
	o["spec"] = spec
	return o
}

func (v variant) gadget() object {
	spec := object{"model": "basic"}
	v.maybe(spec, "gadget", "size", 1, 2, 3)
	v.maybe(spec, "gadget", "colours", v.texts("colours", "front", "back"))
	v.maybe(spec, "gadget", "parts", v.some("parts", object{"name": "wheel"}, object{"name": "door", "count": 2}))
	o := v.newObject(Name(v.seed)+".example.com/v1", "Gadget")
	o["spec"] = spec
	return o
}

func gadgetDefinition(name string) object {
	schema := object{"type": "object", "properties": object{"spec": object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}
	return object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": object{"name": "gadgets." + name + ".example.com"},
		"spec": object{
			"group": name + ".example.com", "scope": "Namespaced", "names": object{"kind": "Gadget", "plural": "gadgets"},
			"versions": []any{object{"name": "v1", "served": true, "storage": true, "schema": object{"openAPIV3Schema": schema}}},
		},
	}
}
