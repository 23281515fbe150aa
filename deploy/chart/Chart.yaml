apiVersion: v2
name: postern
description: Authentication, rate limits and namespace isolation inside Istio gateways
type: application
version: 0.1.0
appVersion: 0.1.0
