BUILDER ?= docker
IMAGE ?= localhost/fedmaas:0.1.0
OVERLAY ?= deploy
RULE := deploy/components/prometheus-operator/rule.yaml

.PHONY: image dashboards cluster-test

image:
	$(BUILDER) build --tag $(IMAGE) $(if $(BASE),--build-arg BASE=$(BASE)) $(BUILD_FLAGS) .

dashboards: $(VENV)/.dev
	$(BIN)/python deploy/dashboards.py deploy/components/dashboards
	{ sed '/^spec:/q' $(RULE); sed 's/^./  &/' deploy/components/monitoring/alerts.yml; } > $(RULE).new
	mv $(RULE).new $(RULE)

cluster-test: $(VENV)/.dev
	$(if $(filter command line,$(origin CONTEXT)),,$(error name the cluster: make cluster-test CONTEXT=NAME))
	CLUSTER_CONTEXT="$(CONTEXT)" CLUSTER_OVERLAY="$(OVERLAY)" CLUSTER_IMAGE="$(IMAGE)" \
		$(BIN)/pytest --exitfirst --capture=no --verbose tests/deploy/on_cluster.py
