apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hangtag
spec:
  podSelector:
    matchLabels: {part-of: hangtag}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {}}] # Prometheus
      ports: [{port: 9100}]
  egress:
    - to: [{podSelector: {}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6379}]
    # EKS Pod Identity's agent, which hands out the credentials for S3.
    - to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}]
      ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plain-http-images
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [gpu-worker, web]}]
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 169.254.0.0/16, 100.64.0.0/10]
      ports: [{port: 80}]
