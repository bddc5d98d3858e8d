apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: engine-cache
spec:
  storageClassName: example-shared-files
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
