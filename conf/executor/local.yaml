kind: local
slots: null               # runs at once; null: as many as the cores and GPUs allow
