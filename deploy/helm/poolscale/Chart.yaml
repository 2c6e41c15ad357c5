apiVersion: v2
name: poolscale
description: A node autoscaler that rents and gives back machines as pods come and go
type: application
version: 0.1.0
appVersion: 0.1.0
