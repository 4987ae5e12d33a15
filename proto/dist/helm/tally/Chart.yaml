apiVersion: v2
name: tally
description: A fleet-wide Linux profiler, with an agent on each node and one collector
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
