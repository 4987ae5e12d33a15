apiVersion: v2
name: tally
description: A fleet-wide Linux profiler, with an agent on each node and one collector
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
